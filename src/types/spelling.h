#pragma once

#include <string>
#include <string_view>

namespace heapspy {

// A type's name as people write it, from a compiler's: without default arguments, inline
// namespaces, or the paths of Rust's own library.
std::string spell_type(std::string_view name, bool is_rust = false);

// The same for the class of a block's vtable. What make_shared has made goes by its object's name.
std::string spell_class(std::string_view name);

// "std::vector" for "std::vector<int>". Arguments further out stay: "a<int>::b<int>" is
// "a<int>::b".
std::string_view without_arguments(std::string_view name);

// Without the last arguments, past this many.
std::string with_first_arguments(std::string_view name, std::size_t count);

bool is_from_standard_library(std::string_view qualified_name);

}  // namespace heapspy
