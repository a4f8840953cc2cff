#include "python/object_layout.h"

#include <array>

#include "python/interpreter.h"

namespace heapspy::python {

const ObjectLayout& object_layout(int minor) {
  static constexpr std::array<ObjectLayout, newest_minor - oldest_minor + 1> layouts = {{
      {10, Values::nowhere, 0, 864, 872, true, 168, 0, 48, false, 0, 0, 0, false},
      {11, Values::own_pointer, 0x10, 864, 872, false, 120, 0, 48, false, 80, 75, 0, false},
      {12, Values::tagged_dict, 0x18, 872, 880, false, 120, 0, 40, false, 72, 67, 0, false},
      {13, Values::after_object, 0x18, 872, 880, false, 120, 8, 40, false, 72, 67, 0, false},
      {14, Values::after_object, 0x18, 872, 880, false, 120, 8, 40, true, 72, 67, 0, true},
      {15, Values::after_object, 0x18, 880, 888, false, 120, 8, 40, true, 72, 67, 4, true},
  }};
  return layouts.at(minor - oldest_minor);
}

}  // namespace heapspy::python
