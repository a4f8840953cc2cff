#pragma once

#include <optional>
#include <vector>

#include <cstdint>
#include "runtime/lua/objects.h"

namespace heapspy::lua {

// LuaJIT 2.1 with 64-bit references.
class JitObjects final : public Objects {
 public:
  static constexpr std::uint64_t slot_size = 8;

  using Objects::Objects;

  Address vm_of(Address thread) const override;
  std::optional<CollectorState> collector_of(Address vm) const override;
  std::optional<Prototype> prototype_of(Address closure) const override;
  int line_at(const Prototype& prototype, std::uint64_t index) const override;
  std::vector<Address> constant_texts(const Prototype& prototype) const override;
  std::vector<Binding> locals(const Call& call) const override;
  std::vector<Binding> upvalues(Address closure) const override;
  std::vector<Binding> fields(Address table) const override;
  Value registry(Address vm) const override;

  // Goes back through the bytecode to the function's header.
  std::optional<Prototype> prototype_before(Address pc) const;
  // For a slot's contents, or for a plain pointer to an object.
  Value value_of(std::uint64_t word) const;
  Value object_at(Address address) const;
  Value upvalue(Address closure, std::uint64_t number) const;
  Value globals_of(Address closure) const;
  // Follows __index where that is a table. `key` is a string.
  Value field(Value table, Address key) const;
  Address constant(const Prototype& prototype, std::uint64_t number) const;

 private:
  std::uint8_t tag_of(Address object) const { return memory().byte(object + 9); }
  std::optional<Prototype> prototype_with_code(Address code) const;
  std::uint64_t read_varint(Address& next) const;
};

}  // namespace heapspy::lua
