#include "runtime/lua/puc_objects.h"

#include <algorithm>
#include <array>

namespace heapspy::lua {
namespace {

constexpr std::uint8_t string_tag = 4;
constexpr std::uint8_t table_tag = 5;
constexpr std::uint8_t function_tag = 6;
constexpr std::uint8_t thread_tag = 8;
// In 5.4 the rest of a value's tag gives its variant.
constexpr std::uint8_t type_mask = 0xf;

}  // namespace

Address PucObjects::vm_of(Address thread) const {
  if (thread.align_down(8) != thread || state().byte(thread + 8) != thread_tag) return {};
  // The main thread and the global state are one block.
  const Address vm = state().pointer(thread + layout_.thread.vm);
  return collector_of(vm) ? vm : Address();
}

std::optional<CollectorState> PucObjects::collector_of(Address vm) const {
  constexpr std::uint64_t estimate = 32;
  constexpr std::uint64_t kind = 102;
  if (memory().pointer(vm + layout_.vm.main_thread) != vm - layout_.thread.size)
    return std::nullopt;
  // A generational collector leaves old objects to its major collections, which renew its estimate.
  if (!layout_.is_5_1 && memory().byte(vm + kind) == 1)
    return CollectorState{memory().get<std::uint64_t>(vm + estimate), false};
  return CollectorState{memory().byte(vm + layout_.vm.white)};
}

std::optional<Prototype> PucObjects::prototype_of(Address closure) const {
  constexpr std::uint64_t is_c = 10;
  if (tag_of(closure) != function_tag || (layout_.is_5_1 && memory().byte(closure + is_c) != 0))
    return std::nullopt;
  return prototype_at(memory().pointer(closure + layout_.closure.prototype));
}

std::optional<Prototype> PucObjects::prototype_at(Address address) const {
  const auto& field = layout_.prototype;
  const Address code = memory().pointer(address + field.code);
  const auto size = memory().get<std::uint32_t>(address + field.code_size);
  if (tag_of(address) != field.tag || size > most_instructions) return std::nullopt;
  const auto [first, last] = memory().get<std::array<int, 2>>(address + field.first_line);
  return Prototype{address,
                   {code, code + size * instruction_size},
                   memory().pointer(address + field.chunk),
                   first,
                   last};
}

int PucObjects::line_at(const Prototype& prototype, std::uint64_t index) const {
  const Address lines = memory().pointer(prototype.address + layout_.prototype.lines);
  if (index >= memory().get<std::uint32_t>(prototype.address + layout_.prototype.line_count))
    return 0;
  if (layout_.is_5_1) return memory().get<int>(lines + index * sizeof(int));

  // 5.4 keeps differences, with an absolute line at least every 128 instructions.
  constexpr std::uint64_t anchor_count = 40;
  constexpr std::uint64_t anchor_list = 96;
  struct Anchor {
    std::uint32_t index;
    std::uint32_t line;
  };
  const Address anchors = memory().pointer(prototype.address + anchor_list);
  const std::uint64_t count = std::min<std::uint64_t>(
      index + 1, memory().get<std::uint32_t>(prototype.address + anchor_count));
  std::uint32_t line = prototype.first_line;
  std::uint64_t next = 0;
  for (std::uint64_t number = index / 128 - std::min<std::uint64_t>(index / 128, 1); number < count;
       ++number) {
    const auto anchor = memory().get<Anchor>(anchors + number * sizeof(Anchor));
    if (anchor.index > index) break;
    line = anchor.line;
    next = anchor.index + 1;
  }
  for (const std::uint8_t step : memory().read_bytes(lines + next, index + 1 - next))
    line += static_cast<std::int8_t>(step);
  return static_cast<int>(line);
}

bool PucObjects::holds_function(Address slot) const {
  return (state().byte(slot + 8) & type_mask) == function_tag;
}

Value PucObjects::value_at(const PagedMemory& where, Address slot) const {
  constexpr std::uint8_t lua_closure = 0x46;
  constexpr std::uint64_t is_c = 10;
  const Address address = where.pointer(slot);
  const std::uint8_t tag = where.byte(slot + 8);
  if ((tag & type_mask) == table_tag) return {Value::Kind::table, address};
  const bool is_lua = layout_.is_5_1 ? tag == function_tag && (tag_of(address) != function_tag ||
                                                               memory().byte(address + is_c) == 0)
                                     : tag == lua_closure;
  return is_lua ? Value{Value::Kind::lua_function, address} : Value{};
}

std::vector<Binding> PucObjects::locals(const Call& call) const {
  struct Local {
    Address name;
    std::uint32_t start;
    std::uint32_t end;
  };
  const Address prototype = call.prototype.address;
  const Address list = memory().pointer(prototype + layout_.prototype.locals);
  const std::uint64_t count = std::min<std::uint64_t>(
      most_fields, memory().get<std::uint32_t>(prototype + layout_.prototype.local_count));
  const std::uint64_t index = call.prototype.index_before(call.pc);
  const std::uint8_t parameters = memory().byte(prototype + layout_.prototype.parameter_count);
  std::vector<Binding> found;
  for (std::uint64_t number = 0, slot = 0; number < count; ++number) {
    const auto local = memory().get<Local>(list + number * sizeof(Local));
    if (index < local.start || index >= local.end) continue;
    if (slot >= parameters)
      keep(found, local.name + string_text, value_at(state(), call.base + slot * slot_size));
    ++slot;
  }
  return found;
}

std::vector<Address> PucObjects::constant_texts(const Prototype& prototype) const {
  const Address first = memory().pointer(prototype.address + layout_.prototype.constants);
  const std::uint32_t count =
      std::min(most_constants,
               memory().get<std::uint32_t>(prototype.address + layout_.prototype.constant_count));
  std::vector<Address> texts;
  for (Address slot = first; slot < first + count * slot_size; slot = slot + slot_size) {
    if ((memory().byte(slot + sizeof(Address)) & type_mask) == string_tag)
      texts.push_back(memory().pointer(slot) + string_text);
  }
  return texts;
}

std::vector<Binding> PucObjects::upvalues(Address closure) const {
  constexpr std::uint64_t place_of_value = 16;
  const Address names = memory().pointer(memory().pointer(closure + layout_.closure.prototype) +
                                         layout_.prototype.upvalue_names);
  std::vector<Binding> found;
  for (std::uint64_t number = 0; number < memory().byte(closure + layout_.closure.upvalue_count);
       ++number) {
    const Address upvalue =
        memory().pointer(closure + layout_.closure.upvalues + number * sizeof(Address));
    keep(found,
         memory().pointer(names + number * layout_.prototype.upvalue_name_size) + string_text,
         value_at(memory(), memory().pointer(upvalue + place_of_value)));
  }
  // 5.4 has the globals among the upvalues.
  constexpr std::uint64_t environment = 24;
  if (layout_.is_5_1)
    keep(found, {}, {Value::Kind::table, memory().pointer(closure + environment)});
  return found;
}

std::vector<Binding> PucObjects::fields(Address table) const {
  constexpr std::uint64_t log_of_size = 11;
  if (tag_of(table) != table_tag) return {};
  std::vector<Binding> found;
  Address node = memory().pointer(table + layout_.table.nodes);
  for (std::uint64_t left =
           std::min<std::uint64_t>(most_fields, 1ULL << memory().byte(table + log_of_size) % 32);
       left > 0; --left, node = node + layout_.table.node_size) {
    if ((memory().byte(node + layout_.table.key_tag) & type_mask) == string_tag)
      keep_field(found, memory().pointer(node + layout_.table.key), value_at(memory(), node));
  }
  keep(found, {}, {Value::Kind::table, memory().pointer(table + layout_.table.metatable)});
  return found;
}

bool PucObjects::follows_constructor(const Prototype& prototype, Address pc) const {
  const auto operation_before = [&](Address end) {
    return memory().byte(end - instruction_size) & (layout_.is_5_1 ? 0x3f : 0x7f);
  };
  if (!prototype.has_run(pc)) return false;
  int operation = operation_before(pc);
  if (layout_.is_5_1) {
    constexpr std::array new_table_set_list_and_closure = {10, 34, 36};
    return std::ranges::count(new_table_set_list_and_closure, operation) != 0;
  }
  constexpr int extra_argument = 82;
  constexpr std::array new_table_and_set_list = {19, 78};
  if (operation == extra_argument) operation = operation_before(pc - instruction_size);
  return std::ranges::count(new_table_and_set_list, operation) != 0;
}

}  // namespace heapspy::lua
