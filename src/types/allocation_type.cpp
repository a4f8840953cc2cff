#include "types/allocation_type.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "isa/result_flow.h"

namespace heapspy {
namespace {

struct PointerVariable {
  Dwarf_Die entry;
  Dwarf_Die scope;
  const Type* target;
};

// Made-up registers, in which a variable's location says whether it holds the result.
class MarkedFrame : MemoryReader {
 public:
  MarkedFrame(const Module& module, Dwarf_Die function, Dwarf_CFI* frames,
              const ResultFlow::Point& point)
      : context_{.memory = *this, .bias = module.bias, .function = function} {
    auto& values = context_.frame.registers.values;
    context_.frame.known.set();
    for (unsigned number = 0; number < Registers::count; ++number)
      values.at(number) = point.holders.contains({number}) ? mark : (number + 1) * spacing;
    values[Registers::program_counter] = point.address.value();
    for (const WordPlace& place : point.holders) {
      if (place.offset) marked_.push_back(Address(values.at(place.base) + *place.offset));
    }
    if (!marked_.empty()) find_frame_end(frames, module.file_address(point.address));
  }

  bool has_result_in(Dwarf_Die variable) const {
    const auto location = locate(variable, context_);
    return location && (std::ranges::count(marked_, location->address) > 0 ||
                        std::ranges::equal(location->value, bytes_of(mark)));
  }

 private:
  static constexpr std::uint64_t spacing = 1 << 24;
  static constexpr MachineWord mark = (Registers::count + 1) * spacing;

  std::size_t read_some(Address /*address*/, std::span<std::byte> /*into*/) const override {
    return 0;
  }

  void find_frame_end(Dwarf_CFI* frames, std::uint64_t address) {
    Dwarf_Frame* found = nullptr;
    if (dwarf_cfi_addrframe(frames, address, &found) != 0) return;
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> frame(found, std::free);
    Dwarf_Op* end = nullptr;
    std::size_t count = 0;
    if (dwarf_frame_cfa(found, &end, &count) != 0 || count != 1 || end->atom != DW_OP_bregx ||
        end->number >= Registers::count)
      return;
    const auto base = static_cast<std::size_t>(end->number);
    context_.frame_end = Address(context_.frame.registers.values.at(base) + end->number2);
  }

  LocationContext context_;
  std::vector<Address> marked_;
};

// Null for `void*`, and for all that is no pointer.
const Type* pointed_to(const Type& type) {
  const Type* const target = type.kind == Type::Kind::pointer ? *type.target : nullptr;
  return target != nullptr && target->kind != Type::Kind::unknown ? target : nullptr;
}

// The variables of one function that receive the result of one call.
class Receivers {
 public:
  Receivers(ProgramTypes& types, const Module& module, Dwarf_Die function, const ResultFlow& flow)
      : types_(types),
        module_(module),
        function_(function),
        points_(flow.points.data(), std::min(flow.points.size(), most_points)) {
    add_variables(function, 0);
  }

  std::vector<const Type*> targets() const {
    const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> frames(
        dwarf_getcfi_elf(module_.image->handle()), dwarf_cfi_end);
    std::vector<const Type*> always;
    std::vector<const Type*> sometimes;
    for (const ResultFlow::Point& point : points_) {
      std::vector<const Type*>& found = point.is_on_every_path ? always : sometimes;
      const MarkedFrame frame(module_, function_, frames.get(), point);
      for (const PointerVariable& variable : variables_) {
        if (std::ranges::count(found, variable.target) == 0 && covers(variable.scope, point) &&
            frame.has_result_in(variable.entry))
          found.push_back(variable.target);
      }
    }
    // Paths that disagree, as the cases of a switch do, say nothing of this block.
    if (always.empty() && sometimes.size() == 1) return sometimes;
    std::ranges::stable_sort(always, std::greater(), &Type::size);
    return always;
  }

 private:
  static constexpr std::size_t most_points = 64;

  bool covers(Dwarf_Die scope, const ResultFlow::Point& point) const {
    return dwarf_haspc(&scope, module_.file_address(point.address)) == 1;
  }

  void add_variables(Dwarf_Die scope, int depth) {
    if (depth >= deepest_nesting ||
        std::ranges::none_of(points_, [&](const auto& point) { return covers(scope, point); }))
      return;
    for_each_child(scope, [&](Dwarf_Die child) {
      const int tag = tag_of(child);
      if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) {
        add_variables(child, depth + 1);
      } else if (has_attribute(child, DW_AT_location)) {
        if (const Type* const target = pointed_to(types_.type_of(child)))
          variables_.push_back({child, scope, target});
      }
    });
  }

  ProgramTypes& types_;
  const Module& module_;
  Dwarf_Die function_;
  std::span<const ResultFlow::Point> points_;
  std::vector<PointerVariable> variables_;
};

// As an allocator's wrapper does. One without debug information may.
bool returns_raw_memory(ProgramTypes& types, const std::optional<Dwarf_Die>& function) {
  if (!function) return true;
  const Type& result = types.type_of(*function);
  const Type* const target = pointed_to(result);
  return target != nullptr ? target->kind == Type::Kind::character
                           : result.kind == Type::Kind::pointer;
}

}  // namespace

std::vector<const Type*> find_allocation_types(ProgramTypes& types,
                                               std::span<const Address> return_addresses) {
  constexpr std::size_t most_frames = 5;
  std::vector<const Type*> found;
  for (const Address address :
       return_addresses.first(std::min(return_addresses.size(), most_frames))) {
    const Module* const module = types.module_at(address);
    if (module == nullptr) break;
    const ResultFlow flow = follow_result(address, [module](Address code) {
      return module->image->constant_bytes_at(module->file_address(code));
    });
    const auto function = types.function_at(address - 1);
    if (function) {
      for (const Type* const type : Receivers(types, *module, *function, flow).targets()) {
        // Each unit has its own copy of a type.
        const auto is_same = [type](const Type* other) {
          return other->name == type->name && other->size == type->size;
        };
        if (std::ranges::none_of(found, is_same)) found.push_back(type);
      }
    }
    // Otherwise the caller's variable is for another block, such as the one that holds this.
    if (!flow.is_returned && !(flow.may_be_returned && returns_raw_memory(types, function))) break;
  }
  return found;
}

std::uint32_t count_allocator_calls(ProgramTypes& types,
                                    std::span<const Address> return_addresses) {
  std::uint32_t calls = 0;
  for (std::uint32_t depth = 0; depth < return_addresses.size(); ++depth) {
    const auto function = types.function_at(return_addresses[depth] - 1);
    if (!function || !returns_raw_memory(types, function)) continue;
    for_each_child(*function, [&](Dwarf_Die child) {
      if (tag_of(child) == DW_TAG_formal_parameter &&
          types.type_of(child).kind == Type::Kind::number)
        calls = depth + 1;
    });
  }
  return calls;
}

}  // namespace heapspy
