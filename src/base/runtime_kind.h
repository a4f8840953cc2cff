#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace heapspy {

// Recordings have these numbers. Where a process has several, the first speaks for it.
enum class RuntimeKind : std::uint8_t { python, java, node, ruby, php, perl, go, lua };

// What heapspy knows of a runtime whose objects and lines it cannot read.
struct OpaqueRuntime {
  RuntimeKind kind;
  std::string_view name;

  // Its module defines this symbol, or has this section.
  std::string_view symbol;
  std::string_view section;

  std::string_view heap;
  // Which of the calls that its module makes itself get memory for that heap.
  bool heap_is_mapped = false;
  bool heap_is_in_malloc = false;
  // It maps its own code and tables in the same way.
  bool maps_other_things = false;
  // Set if the program shares its module: the function through which the runtime maps memory.
  std::string_view mapper;
  // A tracing collector keeps room to spare, so objects can pile up while the size stays the same.
  bool is_traced = false;

  std::string_view tool;  // That sees inside the heap.
  // These are sentences. `{}` stands for the pid.
  std::string_view how_to_see_heap;
  std::string_view how_to_see_own_blocks;  // Those from malloc that are not part of the heap.
  std::string_view how_to_name_code;       // Empty if it generates none.

  bool generates_code() const { return !how_to_name_code.empty(); }
  bool shares_module() const { return !mapper.empty(); }
};

// An extension may get its memory through this many of the runtime's functions.
inline constexpr std::size_t longest_detour = 5;

// Going by its name, the file is CPython's own program or library, and not one that embeds it.
bool is_stock_python(std::string_view path);

// The file is the C or C++ library, GLib, Lua's library, the loader or an allocator.
bool is_system_library(std::string_view path);

std::span<const OpaqueRuntime> opaque_runtimes();
// Null for Python and Lua.
const OpaqueRuntime* find_opaque_runtime(RuntimeKind kind);

}  // namespace heapspy
