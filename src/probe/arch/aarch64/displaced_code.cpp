#include "probe_arch/displaced_code.h"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "isa_arch/assembler.h"

namespace heapspy {
namespace {

using a64::Instruction;
using a64::instruction_size;

constexpr Instruction sign_with_key_a = 0xd503233f;
constexpr Instruction sign_with_key_b = 0xd503237f;

// Every instruction that depends on its own address is in one of the first six classes.
struct Decoded {
  Instruction bits;

  bool is_branch() const { return (bits & 0xfc000000) == 0x14000000; }
  bool is_call() const { return (bits & 0xfc000000) == 0x94000000; }
  bool is_conditional() const {
    return (bits & 0xff000000) == 0x54000000 || (bits & 0x7e000000) == 0x34000000;
  }
  bool tests_bit() const { return (bits & 0x7e000000) == 0x36000000; }
  bool computes_address() const { return (bits & 0x1f000000) == 0x10000000; }
  bool loads_literal() const { return (bits & 0x3b000000) == 0x18000000; }
  bool is_indirect_call() const { return (bits & 0xfee00000) == 0xd6200000; }
  bool branches_to_register() const { return (bits & 0xffdffc1f) == 0xd61f0000; }
  bool loads_word_at_offset() const { return (bits & 0xffc00000) == 0xf9400000; }
  bool raises_exception() const { return (bits & 0xff000000) == 0xd4000000; }
  bool is_breakpoint() const { return (bits & 0xffe0001f) == 0xd4200000; }

  a64::Register destination() const { return static_cast<a64::Register>(bits & 31); }
  std::int64_t signed_field(int lowest, int count) const {
    return static_cast<std::int32_t>(bits << (32 - lowest - count)) >> (32 - count);
  }
  int distance_bits() const { return tests_bit() ? 14 : 19; }
  std::optional<Address> branch_target(Address at) const {
    if (is_branch() || is_call()) return at + 4 * signed_field(0, 26);
    if (is_conditional() || tests_bit()) return at + 4 * signed_field(5, distance_bits());
    return std::nullopt;
  }
};

std::optional<Decoded> decode(ByteView code) {
  if (code.size() < instruction_size) return std::nullopt;
  Decoded instruction{};
  std::memcpy(&instruction.bits, code.data(), instruction_size);
  return instruction;
}

Decoded decode_or_refuse(ByteView code) {
  const auto instruction = decode(code);
  if (!instruction) throw Immovable("its code cannot be read");
  return *instruction;
}

class Mover {
 public:
  Mover(Address from, Address to) : from_(from), out_(to) {}

  DisplacedCode move(Decoded instruction) && {
    const auto target = instruction.branch_target(from_);
    if (instruction.is_call()) set(*Registers::link, from_ + instruction_size);
    if (instruction.is_call() || instruction.is_branch()) {
      jump(*target, from_);
    } else if (target) {
      const Instruction distance = ((1U << instruction.distance_bits()) - 1) << 5;
      emit((instruction.bits & ~distance) | 2 << 5);
      jump_back(from_ + instruction_size);
      jump_back(*target);
    } else {
      move_in_line(instruction);
      jump_back(from_ + instruction_size);
    }
    return {{from_, from_ + instruction_size}, out_.code(), equivalents_};
  }

 private:
  void move_in_line(Decoded instruction) {
    const a64::Register result = instruction.destination();
    const std::int64_t distance = 4 * instruction.signed_field(5, 19);
    if (instruction.computes_address()) {
      constexpr std::int64_t page = 4096;
      const std::int64_t amount = distance + (instruction.bits >> 29 & 3);
      set(result,
          instruction.bits >> 31 != 0 ? from_.align_down(page) + amount * page : from_ + amount);
    } else if (instruction.loads_literal() && (instruction.bits & 0x84000000) == 0 &&
               result != a64::zero) {
      set(result, from_ + distance);
      emit(0xb9400000 | (instruction.bits & 1 << 30) | result << 5 | result);
    } else if (instruction.loads_literal() || instruction.is_indirect_call() ||
               instruction.raises_exception()) {
      throw Immovable(
          fmt::format("it starts with {:08x}, which cannot be moved", instruction.bits));
    } else {
      emit(instruction.bits);
    }
  }

  // Until the last of the instructions that replace it, the original can simply start over.
  void mark_until_here(Address start) {
    for (; start < out_.here(); start = start + instruction_size)
      equivalents_.push_back({start, from_});
  }
  void set(a64::Register to, Address value) {
    const Address start = out_.here();
    out_.set(to, value.value());
    mark_until_here(start);
  }
  void emit(Instruction instruction) {
    equivalents_.push_back({out_.here(), from_});
    out_.emit(instruction);
  }
  void jump(Address target, Address equivalent) {
    if (!a64::within_reach(out_.here(), target))
      throw Immovable("there is no room for its first instruction within 128 MiB");
    equivalents_.push_back({out_.here(), equivalent});
    out_.jump(target);
  }
  void jump_back(Address target) { jump(target, target); }

  Address from_;
  a64::Assembler out_;
  std::vector<DisplacedCode::Equivalent> equivalents_;
};

}  // namespace

DisplacedCode displace(ByteView code, Address from, std::size_t /*length*/, Address to) {
  return Mover(from, to).move(decode_or_refuse(code));
}

std::optional<Instruction> unsigning_for(ByteView function) {
  constexpr Instruction authenticating = 0x80;
  const Instruction first = decode(function).value_or(Decoded{}).bits;
  if (first != sign_with_key_a && first != sign_with_key_b) return std::nullopt;
  return first | authenticating;
}

std::size_t patch_offset(ByteView function) {
  const bool is_bti = (decode(function).value_or(Decoded{}).bits & 0xffffff3f) == 0xd503241f;
  return is_bti || unsigning_for(function) ? instruction_size : 0;
}

void check_patchable(ByteView code, std::size_t size, std::size_t /*length*/) {
  const std::size_t start = patch_offset(code);
  if (decode_or_refuse(code.subspan(start)).is_breakpoint())
    throw Immovable("it already has a breakpoint, from a debugger or a uprobe");
  // A loop back to the patch would count as a new call.
  for (std::size_t offset = start; offset < std::min(size, code.size());
       offset += instruction_size) {
    const Decoded instruction = decode(code.subspan(offset)).value_or(Decoded{});
    const auto target = instruction.branch_target(Address(offset));
    if (target && target->value() <= start && !instruction.is_call())
      throw Immovable(fmt::format("it branches back to its byte {}", target->value()));
  }
}

ByteView trap_instruction(Address /*place*/) {
  static constexpr Instruction brk = 0xd4200000;
  return bytes_of(brk);
}

Bytes jump_instruction(Address from, Address to) {
  a64::Assembler out(from);
  out.jump(to);
  return out.code();
}

std::optional<Address> target_of_jump(ByteView code, Address from) {
  const auto instruction = decode(code);
  return instruction && instruction->is_branch() ? instruction->branch_target(from) : std::nullopt;
}

// An indirect one is an adrp, a load from that page, and a branch to the loaded register.
std::vector<Branch> branches_in(ByteView code, Address from) {
  constexpr std::uint64_t adrp_page = 4096;
  std::vector<Branch> branches;
  std::array<Address, 32> pages{};
  std::array<Address, 32> loaded_from{};
  for (std::size_t offset = 0; offset + instruction_size <= code.size();
       offset += instruction_size) {
    const Decoded instruction = decode_or_refuse(code.subspan(offset));
    const Instruction bits = instruction.bits;
    const std::size_t source = bits >> 5 & 31;
    if (const auto target = instruction.branch_target(from + offset)) {
      branches.push_back({*target, instruction.is_call()});
    } else if (instruction.computes_address() && bits >> 31 != 0) {
      pages.at(bits & 31) = (from + offset).align_down(adrp_page) +
                            (instruction.signed_field(5, 19) * 4 + (bits >> 29 & 3)) * adrp_page;
    } else if (instruction.loads_word_at_offset() && pages.at(source)) {
      loaded_from.at(bits & 31) = pages.at(source) + (bits >> 10 & 0xfff) * word_size;
    } else if (instruction.branches_to_register() && loaded_from.at(source)) {
      branches.push_back({loaded_from.at(source), instruction.is_indirect_call(), true});
    }
  }
  return branches;
}

}  // namespace heapspy
