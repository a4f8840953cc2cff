#include "runtime/lua/luajit_objects.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace heapspy::lua {
namespace {

enum JitTag : std::uint8_t {
  jit_string = 4,
  jit_thread = 6,
  jit_prototype = 7,
  jit_function = 8,
  jit_table = 11
};

// A slot holds an object as a pointer below the complement of its tag.
constexpr int pointer_bits = 47;
constexpr std::uint64_t prototype_size = 104;

std::uint64_t tag_in(std::uint64_t word) {
  return ~word >> pointer_bits;
}

Address pointer_in(std::uint64_t word) {
  return Address(word & ((1ULL << pointer_bits) - 1));
}

}  // namespace

Address JitObjects::vm_of(Address thread) const {
  if (thread.align_down(8) != thread || state().byte(thread + 9) != jit_thread) return {};
  const Address vm = state().pointer(thread + 16);
  return collector_of(vm) ? vm : Address();
}

std::optional<CollectorState> JitObjects::collector_of(Address vm) const {
  constexpr std::uint64_t white = 32;
  constexpr std::uint64_t main_thread = 192;
  // The main thread comes just before, and its size depends on the fork.
  const Address thread = memory().pointer(vm + main_thread);
  if (vm - thread > 256 || tag_of(thread) != jit_thread || memory().pointer(thread + 16) != vm)
    return std::nullopt;
  return CollectorState{memory().byte(vm + white)};
}

Value JitObjects::registry(Address vm) const {
  return value_of(memory().get<std::uint64_t>(vm + 272));
}

std::optional<Prototype> JitObjects::prototype_with_code(Address code) const {
  const Address address = code - prototype_size;
  const auto size = memory().get<std::uint32_t>(address + 12);
  const Address chunk = memory().pointer(address + 64);
  if (tag_of(address) != jit_prototype || size > most_instructions || tag_of(chunk) != jit_string)
    return std::nullopt;
  const auto [first, count] = memory().get<std::array<std::uint32_t, 2>>(address + 72);
  return Prototype{address,
                   {code, code + size * instruction_size},
                   chunk,
                   static_cast<int>(first),
                   static_cast<int>(first + count)};
}

std::optional<Prototype> JitObjects::prototype_of(Address closure) const {
  return object_at(closure).kind == Value::Kind::lua_function
             ? prototype_with_code(memory().pointer(closure + 32))
             : std::nullopt;
}

std::optional<Prototype> JitObjects::prototype_before(Address pc) const {
  constexpr std::uint8_t first_header = 89;
  constexpr std::uint8_t last_header = 94;
  constexpr std::uint64_t longest = 1 << 16;
  for (Address start = pc - instruction_size; pc - start < longest;
       start = start - instruction_size) {
    const auto operation = memory().read<std::uint8_t>(start);
    if (!operation) break;
    if (*operation < first_header || *operation > last_header) continue;
    const auto prototype = prototype_with_code(start);
    return prototype && prototype->has_run(pc) ? prototype : std::nullopt;
  }
  return std::nullopt;
}

int JitObjects::line_at(const Prototype& prototype, std::uint64_t index) const {
  const Address lines = memory().pointer(prototype.address + 80);
  if (!lines || index == 0) return lines ? prototype.first_line : 0;
  const std::uint32_t count =
      static_cast<std::uint32_t>(prototype.last_line) - prototype.first_line;
  const std::uint64_t width = count < 1 << 8 ? 1 : count < 1 << 16 ? 2 : 4;
  std::uint32_t offset = 0;
  memory().read_some(lines + (index - 1) * width,
                     std::as_writable_bytes(std::span(&offset, 1)).first(width));
  return static_cast<int>(prototype.first_line + offset);
}

Value JitObjects::object_at(Address address) const {
  constexpr std::uint64_t builtin_number = 10;
  if (tag_of(address) == jit_table) return {Value::Kind::table, address};
  if (tag_of(address) != jit_function) return {};
  return {memory().byte(address + builtin_number) == 0 ? Value::Kind::lua_function
                                                       : Value::Kind::builtin,
          address};
}

Value JitObjects::value_of(std::uint64_t word) const {
  // Tables are too many to look at each.
  if (tag_in(word) == jit_table) return {Value::Kind::table, pointer_in(word)};
  return tag_in(word) == jit_function ? object_at(pointer_in(word)) : Value{};
}

std::uint64_t JitObjects::read_varint(Address& next) const {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    const std::uint8_t part = memory().byte(std::exchange(next, next + 1));
    value |= std::uint64_t{part & 0x7fU} << shift;
    if (part < 0x80) break;
  }
  return value;
}

std::vector<Binding> JitObjects::locals(const Call& call) const {
  constexpr std::uint8_t first_letter = 7;  // Below it, one byte stands for a hidden variable.
  const std::uint64_t index = call.prototype.index_before(call.pc);
  const std::uint8_t parameters = memory().byte(call.prototype.address + 10);
  std::vector<Binding> found;
  Address next = memory().pointer(call.prototype.address + 96);
  for (std::uint64_t count = 0, start = 0, slot = 0;
       count < most_fields && memory().byte(next) != 0; ++count) {
    const Address name = memory().byte(next) >= first_letter ? next : Address();
    next = next + memory().text(name, 256).size() + 1;
    start += read_varint(next);
    const std::uint64_t end = start + read_varint(next);
    if (index < start || index >= end) continue;
    if (slot >= parameters)
      keep(found, name, value_of(state().get<std::uint64_t>(call.base + slot * slot_size)));
    ++slot;
  }
  return found;
}

Value JitObjects::upvalue(Address closure, std::uint64_t number) const {
  const Address upvalue = memory().pointer(closure + 40 + number * sizeof(Address));
  return closure ? value_of(memory().get<std::uint64_t>(memory().pointer(upvalue + 32))) : Value{};
}

Value JitObjects::globals_of(Address closure) const {
  return object_at(memory().pointer(closure + 16));
}

std::vector<Address> JitObjects::constant_texts(const Prototype& prototype) const {
  constexpr std::uint64_t object_count = 48;
  std::vector<Address> texts(
      std::min(most_constants, memory().get<std::uint32_t>(prototype.address + object_count)));
  for (std::size_t number = 0; number < texts.size(); ++number)
    texts[number] = constant(prototype, number) + string_text;
  return texts;
}

std::vector<Binding> JitObjects::upvalues(Address closure) const {
  std::vector<Binding> found;
  Address name = memory().pointer(memory().pointer(closure + 32) - prototype_size + 88);
  for (std::uint64_t number = 0; number < memory().byte(closure + 11); ++number) {
    keep(found, name, upvalue(closure, number));
    name = name + memory().text(name, 256).size() + 1;
  }
  keep(found, {}, globals_of(closure));
  return found;
}

std::vector<Binding> JitObjects::fields(Address table) const {
  struct Node {
    std::uint64_t value;
    std::uint64_t key;
    Address next;
  };
  if (tag_of(table) != jit_table) return {};
  const Address nodes = memory().pointer(table + 40);
  const std::uint64_t count =
      std::min<std::uint64_t>(most_fields, memory().get<std::uint32_t>(table + 52) + 1ULL);
  std::vector<Binding> found;
  for (std::uint64_t number = 0; number < count; ++number) {
    const auto node = memory().get<Node>(nodes + number * sizeof(Node));
    if (tag_in(node.key) == jit_string)
      keep_field(found, pointer_in(node.key), value_of(node.value));
  }
  keep(found, {}, object_at(memory().pointer(table + 32)));
  return found;
}

Value JitObjects::field(Value table, Address key) const {
  constexpr int most_ancestors = 8;
  const auto is_index = [this](const Binding& field) {
    return memory().text(field.name, 8) == "__index";
  };
  for (int count = 0; count < most_ancestors && table.kind == Value::Kind::table; ++count) {
    const std::vector<Binding> own = fields(table.address);
    if (const auto found = std::ranges::find(own, key + string_text, &Binding::name);
        found != own.end())
      return found->value;
    if (own.empty() || own.back().name) break;
    const std::vector<Binding> meta = fields(own.back().value.address);
    const auto index = std::ranges::find_if(meta, is_index);
    table = index != meta.end() ? index->value : Value{};
  }
  return {};
}

Address JitObjects::constant(const Prototype& prototype, std::uint64_t number) const {
  return memory().pointer(memory().pointer(prototype.address + 32) -
                          (number + 1) * sizeof(Address));
}

}  // namespace heapspy::lua
