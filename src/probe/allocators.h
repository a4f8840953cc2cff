#pragma once

#include <span>
#include <string_view>

#include "probe/stub/signature.h"

namespace heapspy {

struct AllocatorFunction {
  std::string_view name;
  Signature signature;
};

struct Allocator {
  std::string_view name;
  // A module that defines malloc and this symbol is this allocator.
  std::string_view marker;
};

// The functions of the C library's interface. Where two share an address, the first names it.
std::span<const AllocatorFunction> standard_functions();
std::span<const Allocator> known_allocators();

}  // namespace heapspy
