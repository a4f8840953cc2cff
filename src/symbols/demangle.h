#pragma once

#include <string>
#include <string_view>

namespace heapspy {

// The source-level name of a C, C++ or Rust symbol, without the suffix that a compiler gives to
// a clone such as ".cold". A name that cannot be demangled comes back as it is.
std::string demangle(std::string_view symbol);
// The same for a variable's symbol, as people write it.
std::string variable_name(std::string_view symbol);
// From the name in a class's run-time type information or, without that, the demangled symbol of
// its vtable. Empty if neither says.
std::string class_name(const std::string& mangled, const std::string& vtable);

}  // namespace heapspy
