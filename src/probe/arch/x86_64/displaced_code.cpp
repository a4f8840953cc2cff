#include "probe_arch/displaced_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "isa_arch/assembler.h"

namespace heapspy {
namespace {

std::optional<ZydisDecodedInstruction> decode(ByteView code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  if (code.empty() || !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(),
                                                                  code.size(), &instruction))) {
    return std::nullopt;
  }
  return instruction;
}

ZydisDecodedInstruction decode_or_refuse(ByteView code) {
  const auto instruction = decode(code);
  if (!instruction) throw Immovable("its code cannot be decoded");
  return *instruction;
}

std::optional<Address> branch_target(const ZydisDecodedInstruction& instruction, Address at) {
  if (instruction.raw.imm[0].is_relative == 0) return std::nullopt;
  return at + instruction.length + instruction.raw.imm[0].value.s;
}

bool falls_through(const ZydisDecodedInstruction& instruction) {
  return instruction.meta.category != ZYDIS_CATEGORY_RET &&
         instruction.meta.category != ZYDIS_CATEGORY_UNCOND_BR;
}

[[noreturn]] void refuse(const ZydisDecodedInstruction& instruction) {
  throw Immovable(fmt::format("it starts with {}, which cannot be moved",
                              ZydisMnemonicGetString(instruction.mnemonic)));
}

class Mover {
 public:
  explicit Mover(Address to) : out_(to) {}

  // False if control never reaches the next instruction from the copy.
  bool move(const ZydisDecodedInstruction& instruction, ByteView bytes, Address at) {
    mark(at);
    const auto target = branch_target(instruction, at);
    switch (instruction.meta.category) {
      case ZYDIS_CATEGORY_SYSCALL:
      case ZYDIS_CATEGORY_INTERRUPT:
        refuse(instruction);
      case ZYDIS_CATEGORY_CALL:
        if (!target) refuse(instruction);
        move_call(*target, at + instruction.length);
        return false;
      default:
        if (target) {
          move_branch(instruction, *target);
        } else {
          copy(instruction, bytes.first(instruction.length), at);
        }
        return falls_through(instruction);
    }
  }

  void jump_back(Address to) {
    mark(to);
    out_.jump(to);
  }

  DisplacedCode finish(AddressRange original) {
    return {original, out_.code(), equivalents_, imitates_call_};
  }

 private:
  void mark(Address original) { equivalents_.push_back({out_.here(), original}); }

  // The callee gets the original return address, which unwinders know.
  void move_call(Address target, Address return_address) {
    constexpr std::uint64_t push_length = 6;
    imitates_call_ = true;
    x86::Assembler jump(out_.here() + push_length);
    jump.jump(target);
    out_.emit(ZYDIS_MNEMONIC_PUSH, {x86::at(jump.here())});
    jump_back(target);
    out_.data(bytes_of(return_address.value()));
  }

  void move_branch(const ZydisDecodedInstruction& instruction, Address target) {
    if (instruction.mnemonic == ZYDIS_MNEMONIC_JMP) {
      out_.jump(target);
      return;
    }
    const bool is_jcc = (instruction.opcode & 0xf0) ==
                        (instruction.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80);
    if (!is_jcc) refuse(instruction);
    require_reach(target);
    out_.branch(instruction.mnemonic, target);
  }

  void copy(const ZydisDecodedInstruction& instruction, ByteView bytes, Address at) {
    Bytes moved(bytes.begin(), bytes.end());
    if ((instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0) {
      if (instruction.address_width != 64 || instruction.raw.disp.size != 32) refuse(instruction);
      const Address operand = at + instruction.length + instruction.raw.disp.value;
      require_reach(operand);
      const auto distance = static_cast<std::int32_t>(operand - (out_.here() + moved.size()));
      std::memcpy(&moved.at(instruction.raw.disp.offset), &distance, sizeof distance);
    }
    out_.data(moved);
  }

  void require_reach(Address address) const {
    if (!x86::within_reach(out_.here(), address)) {
      throw Immovable("there is no room for its first instructions within 2 GiB");
    }
  }

  x86::Assembler out_;
  std::vector<DisplacedCode::Equivalent> equivalents_;
  bool imitates_call_ = false;
};

}  // namespace

DisplacedCode displace(ByteView code, Address from, std::size_t length, Address to) {
  Mover mover(to);
  std::size_t offset = 0;
  bool reachable = true;
  while (reachable && offset < length) {
    const ZydisDecodedInstruction instruction = decode_or_refuse(code.subspan(offset));
    reachable = mover.move(instruction, code.subspan(offset), from + offset);
    offset += instruction.length;
  }
  if (reachable) mover.jump_back(from + offset);
  return mover.finish({from, from + std::max(offset, length)});
}

std::size_t patch_offset(ByteView function) {
  const auto first = decode(function);
  return first && first->mnemonic == ZYDIS_MNEMONIC_ENDBR64 ? first->length : 0;
}

void check_patchable(ByteView code, std::size_t size, std::size_t length) {
  const std::size_t start = patch_offset(code);
  const std::size_t end = start + length;
  bool reachable = true;
  for (std::size_t offset = start; offset < end;) {
    const auto instruction = decode_or_refuse(code.subspan(std::min(offset, code.size())));
    if (instruction.mnemonic == ZYDIS_MNEMONIC_INT3 && reachable) {
      throw Immovable("it already has a breakpoint, from a debugger or a uprobe");
    }
    const bool is_padding =
        instruction.mnemonic == ZYDIS_MNEMONIC_NOP || instruction.mnemonic == ZYDIS_MNEMONIC_INT3;
    if (!reachable && !is_padding) throw Immovable("it is too short to hold a jump");
    reachable = reachable && falls_through(instruction);
    offset += instruction.length;
  }
  // Nothing may land inside the patch, and a loop back to its start would count as a new call.
  for (std::size_t offset = start; offset < std::min(size, code.size());) {
    const auto instruction = decode(code.subspan(offset));
    if (!instruction) return;
    const auto target = branch_target(*instruction, Address(offset));
    if (target && target->value() < end && instruction->meta.category != ZYDIS_CATEGORY_CALL) {
      throw Immovable(fmt::format("it branches back to its byte {}", target->value()));
    }
    offset += instruction->length;
  }
}

ByteView trap_instruction(Address /*place*/) {
  static constexpr std::uint8_t int3 = 0xcc;
  return bytes_of(int3);
}

Bytes jump_instruction(Address from, Address to) {
  x86::Assembler out(from);
  out.branch(ZYDIS_MNEMONIC_JMP, to);
  return out.code();
}

std::optional<Address> target_of_jump(ByteView code, Address from) {
  const auto instruction = decode(code);
  if (!instruction || instruction->mnemonic != ZYDIS_MNEMONIC_JMP) return std::nullopt;
  return branch_target(*instruction, from);
}

std::vector<Branch> branches_in(ByteView code, Address from) {
  std::vector<Branch> branches;
  while (const auto instruction = decode(code)) {
    const bool is_call = instruction->meta.category == ZYDIS_CATEGORY_CALL;
    if (const auto target = branch_target(*instruction, from)) {
      branches.push_back({*target, is_call});
    } else if ((is_call || instruction->meta.category == ZYDIS_CATEGORY_UNCOND_BR) &&
               (instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE) != 0) {
      branches.push_back({from + instruction->length + instruction->raw.disp.value, is_call, true});
    }
    code = code.subspan(instruction->length);
    from = from + instruction->length;
  }
  return branches;
}

}  // namespace heapspy
