#pragma once

#include <optional>
#include <string>

#include "python/interpreter.h"

namespace heapspy::python {

// From 3.13, _PyRuntime starts with _Py_DebugOffsets, which says where some fields are in this very
// build. It lacks too many to replace heapspy's tables, but shows whether they fit. This gives the
// first field on which the two disagree, in words. For a known version.
std::optional<std::string> find_misplaced_field(const Interpreter& interpreter);

}  // namespace heapspy::python
