#pragma once

// Finds the interpreter's private variables, by decoding exported functions that read them.

#include <optional>
#include <vector>

#include "python/interpreter.h"
#include "runtime/runtime.h"
#include "runtime_arch/code_facts.h"

namespace heapspy::python {

std::vector<Load> loads_of(const Interpreter& interpreter, std::string_view function,
                           const MemoryReader& memory);

// For a thread that holds the GIL. It has no loads if the way is not known.
CallPath find_running_call(const Interpreter& interpreter, const MemoryReader& memory);
// The reference tracer of 3.13 and later, if it can be set and cleared from outside.
std::optional<Address> find_tracer(const Interpreter& interpreter, const MemoryReader& memory);

}  // namespace heapspy::python
