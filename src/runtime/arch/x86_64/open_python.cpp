#include "runtime/open_python.h"

#include "runtime/cpython/python_runtime.h"

namespace heapspy {

std::unique_ptr<Runtime> open_python(const python::Interpreter& interpreter,
                                     const RuntimeContext& context) {
  return std::make_unique<python::PythonRuntime>(interpreter, context);
}

}  // namespace heapspy
