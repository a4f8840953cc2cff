#pragma once

// Allocators as data. To support another, add an entry in allocators.cpp.

#include <string>
#include <string_view>
#include <vector>

#include "probe/exit_stage.h"
#include "probe/stub/signature.h"

namespace heapspy {

struct AllocatorFunction {
  std::string name;
  Signature signature;
  // If it can throw: a function with the same arguments that returns null instead.
  std::string stand_in;
  ExitStage exit_stage = ExitStage::last;  // For a function of that kind.
};

// Shows that a module holds some code.
struct Marker {
  enum class Kind : std::uint8_t {
    function,
    prefixed_function,  // With any prefix, which all of the allocator's functions then have.
    text,               // A constant, which stripping leaves.
  };

  std::string_view value;
  Kind kind = Kind::function;
};

struct Allocator {
  std::string_view name;
  // Beyond the functions that have its prefix, any one of which will do too.
  std::vector<Marker> markers;
  // Under which the standard functions are also found.
  std::string_view prefix;
  // Its own, beyond the standard ones and the common extensions.
  std::vector<AllocatorFunction> functions;
  // With one of these, new is the allocator's own, and does just what malloc does until that fails.
  std::vector<Marker> operator_markers;
  // Parts of the names of its functions that map memory.
  std::vector<std::string_view> internals;
  // Part of the file name of a library that holds nothing else.
  std::string_view file_name_part;
  // A variable that is all zeros until the allocator first takes memory from the system.
  std::string_view usage_variable;
  // It has only the standard functions. Any others beside them end up in those.
  bool is_c_library = false;
  // As a shared library it has no unwind tables, so every mapping that it makes is taken for its
  // own.
  bool is_opaque = false;
  bool has_size_headers = false;  // The word before each block has its size, and three flags.
};

// Where two functions share an address, the first names it.
const std::vector<AllocatorFunction>& standard_functions();
// Those that allocators have taken over from each other, such as sdallocx.
const std::vector<AllocatorFunction>& extension_functions();
const std::vector<AllocatorFunction>& operator_functions();
bool takes_alignment(const AllocatorFunction& operator_new);
const std::vector<AllocatorFunction>& mapping_functions();
const std::vector<AllocatorFunction>& gobject_functions();
const AllocatorFunction& loader_function();
const std::vector<AllocatorFunction>& restricting_functions();
const std::vector<AllocatorFunction>& exit_functions();
const std::vector<AllocatorFunction>& python_exit_functions();
const std::vector<AllocatorFunction>& spawn_functions();

// The first that matches a module owns its unprefixed functions.
const std::vector<Allocator>& known_allocators();
// Owns any other malloc.
const Allocator& custom_allocator();

}  // namespace heapspy
