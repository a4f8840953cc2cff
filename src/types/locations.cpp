#include "types/locations.h"

#include <algorithm>
#include <span>
#include <vector>

namespace heapspy {
namespace {

using Operations = std::span<const Dwarf_Op>;

bool is_thread_local(const Dwarf_Op& operation) {
  return operation.atom == DW_OP_form_tls_address || operation.atom == DW_OP_GNU_push_tls_address;
}

bool is_fixed_address(const Dwarf_Op& operation) {
  return operation.atom == DW_OP_addr || operation.atom == DW_OP_addrx ||
         operation.atom == DW_OP_GNU_addr_index;
}

class Evaluator {
 public:
  struct Result {
    std::uint64_t number = 0;
    bool is_value = false;  // Rather than its address.
  };

  Evaluator(Dwarf_Die entry, unsigned name, const LocationContext& context) : context_(context) {
    Dwarf_Op* first = nullptr;
    std::size_t count = 0;
    const Dwarf_Addr pc = context.frame.registers.pc().value() - context.bias;
    if (dwarf_attr(&entry, name, &attribute_) != nullptr &&
        dwarf_getlocation_addr(&attribute_, pc, &first, &count, 1) == 1)
      operations_ = {first, count};
  }

  Operations operations() const { return operations_; }

  // Empty if it needs a register that is not known, or an operation that pointers have no use for.
  std::optional<Result> run(Operations piece) {
    std::vector<std::uint64_t> stack;
    bool is_value = false;
    for (const Dwarf_Op& operation : piece) {
      const bool is_register = operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31;
      is_value = is_register || operation.atom == DW_OP_stack_value;
      if (const auto number =
              is_register ? register_value(operation.atom - DW_OP_reg0) : operand(operation)) {
        stack.push_back(*number);
      } else if (stack.empty() || !apply(operation, stack.back())) {
        return std::nullopt;
      }
    }
    return stack.empty() ? std::nullopt : std::optional(Result{stack.back(), is_value});
  }

 private:
  std::optional<std::uint64_t> register_value(unsigned number, std::uint64_t offset = 0) const {
    if (number >= Registers::count || !context_.frame.known[number]) return std::nullopt;
    return context_.frame.registers.values.at(number) + offset;
  }

  std::optional<std::uint64_t> frame_base(std::uint64_t offset) const {
    if (!context_.function) return std::nullopt;
    LocationContext outer = context_;
    outer.function.reset();
    Evaluator base(*context_.function, DW_AT_frame_base, outer);
    const auto result = base.run(base.operations());
    return result ? std::optional(result->number + offset) : std::nullopt;
  }

  // Linkers move the data that they discard to address 0.
  std::optional<std::uint64_t> fixed_address(const Dwarf_Op& operation) {
    Dwarf_Addr address = operation.number;
    Dwarf_Attribute indexed{};
    if (operation.atom != DW_OP_addr &&
        (dwarf_getlocation_attr(&attribute_, &operation, &indexed) != 0 ||
         dwarf_formaddr(&indexed, &address) != 0))
      return std::nullopt;
    return address != 0 ? std::optional(address + context_.bias) : std::nullopt;
  }

  // Split DWARF has the offset of a thread-local variable in a table of the program's.
  std::optional<std::uint64_t> indexed_constant(const Dwarf_Op& operation) {
    Dwarf_Attribute indexed{};
    Dwarf_Word number = 0;
    if (dwarf_getlocation_attr(&attribute_, &operation, &indexed) != 0 ||
        dwarf_formudata(&indexed, &number) != 0)
      return std::nullopt;
    return number;
  }

  std::optional<std::uint64_t> operand(const Dwarf_Op& operation) {
    const unsigned atom = operation.atom;
    if (is_fixed_address(operation)) return fixed_address(operation);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return operation.number;
    if (atom == DW_OP_constx || atom == DW_OP_GNU_const_index) return indexed_constant(operation);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
      return register_value(atom - DW_OP_breg0, operation.number);
    if (atom == DW_OP_fbreg) return frame_base(operation.number);
    if (atom == DW_OP_call_frame_cfa && context_.frame_end) return context_.frame_end.value();
    return std::nullopt;
  }

  bool apply(const Dwarf_Op& operation, std::uint64_t& top) const {
    if (operation.atom == DW_OP_plus_uconst) {
      top += operation.number;
    } else if (operation.atom == DW_OP_deref) {
      top = context_.memory.read_pointer(Address(top)).value();
    } else if (is_thread_local(operation) && context_.thread_data) {
      top += context_.thread_data.value();
    } else {
      return operation.atom == DW_OP_stack_value;
    }
    return true;
  }

  const LocationContext& context_;
  Dwarf_Attribute attribute_{};
  Operations operations_;
};

}  // namespace

Storage storage_of(Dwarf_Die variable) {
  Dwarf_Attribute attribute{};
  Dwarf_Op* first = nullptr;
  std::size_t count = 0;
  if (dwarf_attr(&variable, DW_AT_location, &attribute) == nullptr ||
      dwarf_getlocation(&attribute, &first, &count) != 0 || count == 0)
    return Storage::automatic;
  const Operations operations(first, count);
  if (std::ranges::any_of(operations, is_thread_local)) return Storage::thread_local_data;
  return std::ranges::any_of(operations, is_fixed_address) &&
                 operations.back().atom != DW_OP_stack_value
             ? Storage::global
             : Storage::automatic;
}

std::optional<Location> locate(Dwarf_Die variable, const LocationContext& context) {
  constexpr std::uint64_t largest_in_pieces = 4096;
  Evaluator evaluator(variable, DW_AT_location, context);
  Location location;
  for (Operations rest = evaluator.operations(); !rest.empty();) {
    const auto end = std::ranges::find(rest, DW_OP_piece, &Dwarf_Op::atom);
    const bool is_whole = end == rest.end();
    const auto result = evaluator.run({rest.begin(), end});
    if (is_whole && !result) return std::nullopt;
    if (is_whole && !result->is_value) return Location{Address(result->number)};
    const std::uint64_t size = is_whole ? word_size : end->number;
    if (size > largest_in_pieces - location.value.size()) break;
    Bytes piece;
    if (result && result->is_value)
      piece.assign(bytes_of(result->number).begin(), bytes_of(result->number).end());
    if (result && !result->is_value)
      piece = context.memory.read_bytes(Address(result->number), size);
    piece.resize(size);
    location.value.insert(location.value.end(), piece.begin(), piece.end());
    rest = {is_whole ? end : end + 1, rest.end()};
  }
  return location.value.empty() ? std::nullopt : std::optional(std::move(location));
}

}  // namespace heapspy
