#pragma once

#include <cstdint>
#include <type_traits>

namespace heapspy {

enum class Pid : int {};
enum class Tid : int {};

// A file of code that the target has or had loaded. Ids are never reused within a watch.
enum class ModuleId : std::uint32_t { none = 0, script = ~0U };

// An interned call stack.
enum class StackId : std::uint32_t {};

template <typename Id>
constexpr std::underlying_type_t<Id> raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

constexpr Tid leader_of(Pid pid) {
  return Tid{raw(pid)};
}

// A place in code that keeps its meaning after the module is unloaded: the address within the
// ELF file, or the run-time address if the module is `none`.
struct CodeLocation {
  ModuleId module = ModuleId::none;
  std::uint64_t offset = 0;

  constexpr bool operator==(const CodeLocation&) const = default;
};

}  // namespace heapspy
