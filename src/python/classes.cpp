#include "python/classes.h"

#include <algorithm>
#include <array>
#include <map>

#include "python/frames.h"

namespace heapspy::python {
namespace {

// PyTypeObject, as far as it is needed.
struct TypeRecord {
  std::uint64_t references, type, unused_size, name, size, item_size;
  std::array<std::uint64_t, 15> slots;
  std::uint64_t flags;
  std::array<std::uint64_t, 4> more_slots;
  std::int64_t weak_list_offset;
  std::array<std::uint64_t, 3> iteration_and_methods;
  std::uint64_t members, getters, base, dict;
  std::array<std::uint64_t, 2> descriptor_slots;
  std::int64_t dict_offset;
};
static_assert(offsetof(TypeRecord, dict) == field::type_dict);

constexpr std::uint64_t inline_values_flag = 1U << 2;
constexpr std::uint64_t managed_dict_flag = 1U << 4;
constexpr std::uint64_t immutable_flag = 1U << 8;
constexpr std::uint64_t heap_flag = 1U << 9;
constexpr std::uint64_t ready_flag = 1U << 12;
constexpr std::uint64_t collected_flag = 1U << 14;
constexpr std::uint64_t metaclass_flag = 1U << 31;

std::string read_c_name(const MemoryReader& memory, Address address) {
  constexpr std::size_t longest = 200;
  const Bytes bytes = memory.read_bytes(address, longest);
  return {bytes.begin(), std::ranges::find(bytes, 0)};
}

std::optional<Shape> shape_named(std::string_view name) {
  using enum Shape;
  static const std::map<std::string_view, Shape> shapes = {
      {"int", plain},
      {"float", plain},
      {"complex", plain},
      {"bytes", plain},
      {"str", text},
      {"tuple", tuple},
      {"list", list},
      {"dict", dict},
      {"frozendict", dict},
      {"collections.OrderedDict", ordered_dict},
      {"set", set},
      {"frozenset", set},
      {"collections.deque", deque},
      {"module", module},
      {"type", type},
      {"function", function},
      {"code", code},
      {"generator", generator},
      {"coroutine", generator},
      {"async_generator", generator},
      {"frame", frame},
      {"weakref", weak},
      {"weakproxy", weak},
      {"weakcallableproxy", weak},
      {"weakref.ReferenceType", weak},
      {"weakref.ProxyType", weak},
      {"weakref.CallableProxyType", weak}};
  const auto found = shapes.find(name);
  return found != shapes.end() ? std::optional(found->second) : std::nullopt;
}

void add_members(const MemoryReader& memory, Address table, std::vector<Class::Member>& members) {
  // PyMemberDef.
  struct Definition {
    std::uint64_t name;
    std::uint32_t kind, padding;
    std::uint64_t offset, flags, help;
  };
  constexpr std::uint32_t object_or_none = 6;
  constexpr std::uint32_t object = 16;
  constexpr std::size_t most_members = 1024;
  for (std::size_t index = 0; table && index < most_members; ++index) {
    const auto member = memory.read<Definition>(table + index * sizeof(Definition));
    if (!member || member->name == 0) return;
    if ((member->kind == object || member->kind == object_or_none) && members.size() < most_members)
      members.push_back({member->offset, read_c_name(memory, Address(member->name))});
  }
}

}  // namespace

bool Classes::fit_layout() {
  constexpr std::uint64_t list_bytes = 40;
  constexpr std::uint64_t dict_bytes = 48;
  const auto is = [&](std::string_view symbol, Shape shape, std::uint64_t least,
                      std::uint64_t most) {
    const Class* const found = at(interpreter_.address_of(symbol));
    return found != nullptr && found->shape == shape && least <= found->size && found->size <= most;
  };
  // A class on the heap ends with the shared keys and a few words more.
  return is("PyType_Type", Shape::type, layout_.shared_keys, layout_.shared_keys + 64) &&
         is("PyList_Type", Shape::list, list_bytes, list_bytes) &&
         is("PyDict_Type", Shape::dict, dict_bytes, dict_bytes);
}

const Class* Classes::known_at(Address address) const {
  const auto found = by_address_.find(address);
  return found != by_address_.end() ? found->second : nullptr;
}

const Class* Classes::at(Address address, int depth) {
  constexpr int deepest = 100;
  constexpr std::size_t most_tried = 1 << 22;
  if (const auto found = by_address_.find(address); found != by_address_.end())
    return found->second;
  if (!address || depth == deepest || by_address_.size() == most_tried) return nullptr;
  by_address_[address] = nullptr;  // In case it leads back to itself.
  const Class* const found = read(address, depth);
  return by_address_[address] = found;
}

const Class* Classes::read(Address address, int depth) {
  constexpr std::uint64_t largest = 1 << 24;
  const auto record = memory_.read<TypeRecord>(address);
  if (!record || record->flags > UINT32_MAX || record->size < field::first ||
      record->size > largest || record->item_size > largest)
    return nullptr;
  // The built-in classes stop being ready when the interpreter ends, and keep their shape.
  if ((record->flags & ready_flag) == 0 && !has_ended(interpreter_, memory_)) return nullptr;
  if (const Address metaclass(record->type); metaclass != type_type_) {
    const Class* const found = at(metaclass, depth + 1);
    if (found == nullptr || !found->is_metaclass) return nullptr;
  }
  const auto has = [&](std::uint64_t flags) { return (record->flags & flags) != 0; };
  const std::string name = read_c_name(memory_, Address(record->name));
  if (name.empty()) return nullptr;
  Class found{
      .address = address,
      .name = name,
      .own_name = name.substr(name.rfind('.') + 1),
      .size = record->size,
      .item_size = record->item_size,
      .header_bytes = static_cast<std::uint8_t>((has(collected_flag) ? gc_links_bytes : 0) +
                                                (has(layout_.managed_flags) ? 2 * word_size : 0)),
      .dict_offset = record->dict_offset,
      .weak_list_offset = record->weak_list_offset,
      .has_managed_dict = has(layout_.managed_flags & managed_dict_flag),
      .has_values_after = layout_.values == Values::after_object && has(inline_values_flag),
      .is_metaclass = has(metaclass_flag),
      .is_from_python = has(heap_flag) && !has(immutable_flag)};
  if (const auto shape = found.is_from_python ? std::nullopt : shape_named(name)) {
    found.shape = *shape;
    found.shape_size = found.size;
  } else if (const Class* const base = at(Address(record->base), depth + 1)) {
    found.shape = base->shape;
    found.shape_size = base->shape_size;
    found.members = base->members;
  }
  add_members(memory_, Address(record->members), found.members);
  found.id = static_cast<std::uint32_t>(classes_.size() + 1);
  Class& added = classes_.emplace_back(std::move(found));
  if (has(heap_flag)) {
    added.shared_keys = memory_.read_pointer(address + layout_.shared_keys);
    apply(namings_.emplace_back(read_naming(added, Address(record->dict))));
  }
  return &added;
}

Classes::Naming Classes::read_naming(const Class& found, Address dict) const {
  const Address qualified = memory_.read_pointer(found.address + layout_.qualified_name);
  const std::size_t dot = found.name.rfind('.');
  const std::string module =
      strings_.text(memory_, dicts_.find(memory_, dict, "__module__"))
          .value_or(found.name.substr(0, dot != std::string::npos ? dot : 0));
  return {found.id, module == "builtins" ? "" : module,
          strings_.text(memory_, qualified).value_or(found.own_name)};
}

void Classes::apply(const Naming& naming) {
  Class& named = classes_[naming.id - 1];
  const auto shown = [&](std::string_view name, std::string_view placeholder) {
    return std::string(!named.is_from_python || vocabulary_.has_each_part(name) ? name
                                                                                : placeholder);
  };
  named.own_name = shown(naming.own_name, hidden_class);
  named.name =
      (naming.module.empty() ? "" : shown(naming.module, hidden_module) + '.') + named.own_name;
}

void Classes::rename_all() {
  for (const Naming& naming : namings_) apply(naming);
}

}  // namespace heapspy::python
