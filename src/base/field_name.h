#pragma once

#include <string>

namespace heapspy {

// As in --refcount TYPE.FIELD.
struct FieldName {
  std::string type;
  std::string field;

  std::string text() const { return type + "." + field; }
};

}  // namespace heapspy
