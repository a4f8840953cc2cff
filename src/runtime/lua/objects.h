#pragma once

#include <optional>
#include <vector>

#include <cstdint>
#include "base/script_frames.h"
#include "runtime/lua/paged_memory.h"

namespace heapspy::lua {

// In every VM, a string's text starts this far into it, and ends with a zero.
inline constexpr std::uint64_t string_text = 24;
inline constexpr std::uint64_t instruction_size = 4;

// A chunk's string is "@path" or "=name". Anything else is the source itself.
inline bool has_name(const PagedMemory& memory, Address chunk) {
  const std::uint8_t first = memory.byte(chunk + string_text);
  return first == '@' || first == '=';
}

struct Value {
  enum class Kind : std::uint8_t { other, table, lua_function, builtin };
  Kind kind = Kind::other;
  Address address;
};

// A variable, or a field of a table.
struct Binding {
  Address name;  // Of the text. Null for a metatable.
  Value value;
  bool is_key = false;  // Its name may then be data.
};

// What the closures of one function share.
struct Prototype {
  Address address;
  AddressRange code;
  Address chunk;  // A string.
  int first_line = 0;
  int last_line = 0;

  // A saved pc points past the instruction that is running.
  bool has_run(Address pc) const {
    return pc > code.start && pc <= code.end && (pc - code.start) % instruction_size == 0;
  }
  std::uint64_t index_before(Address pc) const { return (pc - code.start) / instruction_size - 1; }
};

// One running Lua function.
struct Call {
  Prototype prototype;
  Address pc;       // Null if it is not known.
  Address closure;  // Null if it is not known.
  Address base;     // Of its locals.
  bool is_approximate = false;
};

struct CollectorState {
  std::uint64_t cycle = 0;     // Changes with each full collection.
  bool is_incremental = true;  // It frees the garbage only after that.
  bool operator==(const CollectorState&) const = default;
};

struct VmMemory {
  // Code, names and tables. They may have changed since the sample, so all of it is checked.
  PagedMemory objects;
  // Stacks and threads, as they were at the sample.
  PagedMemory state;
};

// The layout of one VM's objects. A VM goes by the address of its global state.
class Objects {
 public:
  explicit Objects(const VmMemory& memory) : memory_(memory) {}
  virtual ~Objects() = default;

  // Null unless this is a thread of a VM with this layout.
  virtual Address vm_of(Address thread) const = 0;
  // Empty if the VM has been closed.
  virtual std::optional<CollectorState> collector_of(Address vm) const = 0;
  // Empty unless it is a Lua function.
  virtual std::optional<Prototype> prototype_of(Address closure) const = 0;
  // 0 if lines were stripped.
  virtual int line_at(const Prototype& prototype, std::uint64_t index) const = 0;
  // The addresses of its constants' texts, and perhaps some that are of no text.
  virtual std::vector<Address> constant_texts(const Prototype& prototype) const = 0;

  // These leave out what is neither a table nor a function. Parameters are not among the locals.
  virtual std::vector<Binding> locals(const Call& call) const = 0;
  virtual std::vector<Binding> upvalues(Address closure) const = 0;
  virtual std::vector<Binding> fields(Address table) const = 0;
  virtual Value registry(Address vm) const = 0;

  const PagedMemory& memory() const { return memory_.objects; }
  const PagedMemory& state() const { return memory_.state; }

 protected:
  static constexpr std::uint64_t most_fields = 1024;
  static constexpr std::uint32_t most_constants = 4096;
  static constexpr std::uint64_t most_instructions = 1 << 22;

  static void keep(std::vector<Binding>& bindings, Address name, Value value) {
    if (value.kind != Value::Kind::other) bindings.push_back({name, value});
  }
  static void keep_field(std::vector<Binding>& bindings, Address key, Value value) {
    if (value.kind != Value::Kind::other) bindings.push_back({key + string_text, value, true});
  }

 private:
  const VmMemory& memory_;
};

}  // namespace heapspy::lua
