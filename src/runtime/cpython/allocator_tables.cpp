#include "runtime/cpython/allocator_tables.h"

#include <algorithm>

#include "runtime/cpython/variables.h"

namespace heapspy::python {
namespace {

constexpr std::uint32_t largest_small_block = 512;
constexpr std::uint64_t collector_header = 16;

struct TableFunction {
  std::string_view name;
  std::uint8_t block, size, count;
};
constexpr std::array<TableFunction, 4> table_functions = {
    {{"Malloc", 0, 2, 0}, {"Calloc", 0, 3, 2}, {"Realloc", 2, 3, 0}, {"Free", 2, 0, 0}}};
constexpr std::array<std::string_view, 2> domain_prefixes = {"PyObject_", "PyMem_"};

std::vector<RecycledType> recycled_types(const Interpreter& interpreter) {
  const auto type = [&](std::string_view name) { return interpreter.address_of(name); };
  const bool is_from_14 = interpreter.minor >= 14;
  std::vector<RecycledType> types = {
      {type("PyFloat_Type"), 0, 24},
      {type("PyTuple_Type"), collector_header, is_from_14 ? 48U : 40U, true},
      {type("PyList_Type"), collector_header, 56},
      {type("PyDict_Type"), collector_header, 64}};
  if (is_from_14) {
    types.insert(types.begin(), {type("PyLong_Type"), 0, 32});
    types.push_back({type("PyMethod_Type"), collector_header, 64});
  }
  return types;
}

}  // namespace

AllocatorTables::AllocatorTables(const Interpreter& interpreter, const MemoryReader& memory,
                                 CodeMap& code)
    : interpreter_(interpreter), memory_(memory), code_(code) {
  const auto objects = find_domain("PyObject_Malloc");
  const auto buffers = find_domain("PyMem_Malloc");
  const auto raw = find_domain("PyMem_RawMalloc");
  if (!objects || !buffers || !raw) return;
  domains_ = {*objects, *buffers};
  const auto is_own = [&](const Domain& domain) {
    const auto is_inside = [&](Address function) {
      return interpreter.module->range.contains(function);
    };
    return !domain.table.context && std::ranges::all_of(domain.table.functions, is_inside) &&
           std::ranges::all_of(table_at(domain.outer).value_or(AllocatorTable()).functions,
                               is_inside);
  };
  state_ = !std::ranges::all_of(domains_, is_own)             ? State::replaced
           : objects->table.functions == raw->table.functions ? State::on_malloc
                                                              : State::own;
}

std::optional<AllocatorTable> AllocatorTables::table_at(Address address) const {
  const Module& module = *interpreter_.module;
  const bool is_variable =
      interpreter_.range_of("_PyRuntime").contains(address) ||
      std::ranges::any_of(module.image->segments(), [&](const Segment& segment) {
        return segment.writable && module.range_of(segment).contains(address);
      });
  const auto table = is_variable ? memory_.read<AllocatorTable>(address) : std::nullopt;
  const auto is_code = [this](Address function) { return code_.is_code(function); };
  return table && std::ranges::all_of(table->functions, is_code) ? table : std::nullopt;
}

std::optional<AllocatorTables::Domain> AllocatorTables::find_domain(
    std::string_view exported) const {
  constexpr int most_wrappers = 3;
  for (const Load& load : loads_of(interpreter_, exported, memory_)) {
    const Address address = Address(load.offset) - sizeof(Address);
    const auto outer = load.base == Load::Base::none ? table_at(address) : std::nullopt;
    if (!outer) continue;
    Domain domain{address, address, *outer};
    for (int depth = 0; depth < most_wrappers && domain.table.context; ++depth) {
      // The debug hooks have a letter first.
      const Address context = domain.table.context;
      const Address inner = table_at(context) ? context : context + sizeof(Address);
      const auto table = table_at(inner);
      if (!table) break;
      domain = {address, inner, *table};
    }
    return domain;
  }
  return std::nullopt;
}

std::optional<RuntimeAllocator> AllocatorTables::vacant_tracer(const CallPath& running_call) const {
  const auto slot = find_tracer(interpreter_, memory_);
  // Under the debug hooks, blocks start further before their objects.
  if (!slot || memory_.read<Address>(*slot) != Address() || domains_[0].inner != domains_[0].outer)
    return std::nullopt;
  return RuntimeAllocator{.name = std::string(birth_function),
                          .code = interpreter_.range_of(birth_function),
                          .block_argument = 1,
                          .size_argument = 2,
                          .swap = PointerSwap{.slot = *slot,
                                              .outer_slot = *slot,
                                              .running_call = running_call,
                                              .recycled = recycled_types(interpreter_)}};
}

std::vector<RuntimeAllocator> AllocatorTables::functions() const {
  const CallPath running_call = find_running_call(interpreter_, memory_);
  const auto tracer = vacant_tracer(running_call);
  std::vector<RuntimeAllocator> found;
  for (std::size_t which = 0; which < domains_.size(); ++which) {
    const Domain& domain = domains_.at(which);
    for (std::size_t index = 0; index < table_functions.size(); ++index) {
      const TableFunction& function = table_functions.at(index);
      const std::string name = std::string(domain_prefixes.at(which)).append(function.name);
      const std::uint64_t field = (1 + index) * sizeof(Address);
      found.push_back({name, interpreter_.range_of(name), function.block, function.size,
                       function.count,
                       PointerSwap{.slot = domain.inner + field,
                                   .outer_slot = domain.outer + field,
                                   .original = domain.table.functions.at(index),
                                   .largest_own_block = largest_small_block,
                                   .running_call = running_call,
                                   .precedes_birth = tracer && which == 0}});
    }
  }
  if (tracer) found.push_back(*tracer);
  return found;
}

}  // namespace heapspy::python
