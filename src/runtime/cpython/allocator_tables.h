#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "python/interpreter.h"
#include "runtime/runtime.h"

namespace heapspy::python {

// PyMemAllocatorEx
struct AllocatorTable {
  Address context;
  std::array<Address, 4> functions;  // malloc, calloc, realloc and free.
};

// The pointers through which CPython calls its allocator. An optimised build runs an inlined copy
// of that while a pointer has its usual value, so a jump at the function's entry would miss most
// calls.
class AllocatorTables {
 public:
  enum class State : std::uint8_t { own, on_malloc, replaced, unknown };

  AllocatorTables(const Interpreter& interpreter, const MemoryReader& memory, CodeMap& code);

  State state() const { return state_; }
  // Only in the state `own`.
  std::vector<RuntimeAllocator> functions() const;

 private:
  // tracemalloc and the debug hooks wrap the table that was there, and keep a copy of it.
  struct Domain {
    Address outer;
    Address inner;
    AllocatorTable table;
  };

  std::optional<AllocatorTable> table_at(Address address) const;
  std::optional<Domain> find_domain(std::string_view exported) const;
  std::optional<RuntimeAllocator> vacant_tracer(const CallPath& running_call) const;

  const Interpreter& interpreter_;
  const MemoryReader& memory_;
  CodeMap& code_;
  std::array<Domain, 2> domains_{};
  State state_ = State::unknown;
};

}  // namespace heapspy::python
