#include "base/error.h"

#include <system_error>

namespace heapspy {

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

std::string describe_bug(const std::exception& error) {
  return std::string("heapspy met a bug of its own: ") + error.what();
}

}  // namespace heapspy
