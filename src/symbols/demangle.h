#pragma once

#include <string>
#include <string_view>

namespace heapspy {

// The source-level name of a C, C++ or Rust symbol, without the suffix that a compiler gives to
// a clone such as ".cold". A name that cannot be demangled comes back as it is.
std::string demangle(std::string_view symbol);

}  // namespace heapspy
