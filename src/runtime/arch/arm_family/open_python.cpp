#include "runtime/open_python.h"

namespace heapspy {

std::unique_ptr<Runtime> open_python(const python::Interpreter& /*interpreter*/,
                                     const RuntimeContext& /*context*/) {
  return nullptr;
}

}  // namespace heapspy
