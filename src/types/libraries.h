#pragma once

#include "symbols/dwarf_entry.h"
#include "types/type.h"

namespace heapspy {

// Tells what the user has written from what a library has. These read a unit's whole table of
// lines, which has the names of its files.

// It is declared where libraries are installed or vendored, and its unit lies elsewhere.
bool is_in_library_header(Dwarf_Die entry);
// A macro such as TAILQ_HEAD has named its members.
bool is_made_by_macro(Dwarf_Die record, const Type& type);
// For Rust, which compiles each crate in its own folder.
bool is_own_function(Dwarf_Die function);

}  // namespace heapspy
