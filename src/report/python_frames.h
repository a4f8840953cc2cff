#pragma once

#include <cstddef>
#include <optional>

#include "report/report.h"

namespace heapspy {

// A stack under Python has the interpreter's frames, perhaps an extension's, and then the lines of
// the standard library, of packages and of the user.

bool is_python(const Report::Frame& frame);
bool has_python_frames(const Report& report, const Report::Site& site);

// The interpreter's own C code, its standard modules', or what Cython writes.
bool is_interpreters(const Report::Frame& frame);
// A line or an extension that came with Python or from a package, or a script that starts one.
bool is_from_python_library(const Report::Frame& frame);

// The position of the innermost line of the user's. If the program itself is an installed package,
// it is the innermost outside the standard library.
std::size_t users_python_line(const Report& report, const Report::Site& site);

}  // namespace heapspy
