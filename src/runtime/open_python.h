#pragma once

#include <memory>

#include "python/interpreter.h"
#include "runtime/runtime.h"

namespace heapspy {

// In the processor's folder. Null where CPython's code cannot be decoded.
std::unique_ptr<Runtime> open_python(const python::Interpreter& interpreter,
                                     const RuntimeContext& context);

}  // namespace heapspy
