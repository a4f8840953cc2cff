#pragma once

// Allocators as data. To support another, add an entry in allocators.cpp.

#include <string>
#include <string_view>
#include <vector>

#include "probe/stub/signature.h"

namespace heapspy {

struct AllocatorFunction {
  // Which of the standard functions is called in place of one that can throw.
  enum class Throws : std::uint8_t { never, like_malloc, like_memalign };

  std::string name;
  Signature signature;
  Throws throws = Throws::never;
};

struct Allocator {
  std::string_view name;
  // A module that defines one of these holds the allocator. "*name" matches with any prefix, which
  // all of the allocator's functions then have.
  std::vector<std::string_view> markers;
  // Under which the standard functions are also found.
  std::string_view prefix;
  // Its own, beyond the standard ones.
  std::vector<AllocatorFunction> functions;
  // Linked into a program, new and delete may be anyone's. They are the allocator's if one of
  // these is defined too.
  std::vector<std::string_view> operator_markers;
  // Parts of the names of its functions that map memory.
  std::vector<std::string_view> internals;
  // Part of the file name of a library that holds nothing else. Empty for a C library.
  std::string_view file_name_part;
  // As a shared library it has no unwind tables, so every mapping that it makes is taken for its
  // own.
  bool is_opaque = false;
};

// Where two functions share an address, the first names it.
const std::vector<AllocatorFunction>& standard_functions();
const std::vector<AllocatorFunction>& operator_functions();
const std::vector<AllocatorFunction>& mapping_functions();
const std::vector<AllocatorFunction>& gobject_functions();
const AllocatorFunction& loader_function();
const AllocatorFunction& prctl_function();
const std::vector<AllocatorFunction>& exit_functions();
const std::vector<AllocatorFunction>& spawn_functions();

// The first that matches a module owns its unprefixed functions. The last matches any malloc.
const std::vector<Allocator>& known_allocators();

}  // namespace heapspy
