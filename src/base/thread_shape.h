#pragma once

#include <array>
#include <cstdint>

namespace heapspy {

// Which memory holds the state of one of a runtime's threads, such as a Lua coroutine, so that a
// sample can take a copy of it along. Fields are offsets into the thread.
struct ThreadShape {
  // From the pointer in one field up to `extra` bytes past that in another.
  struct Part {
    std::uint8_t start_field;
    std::uint8_t end_field;
    std::uint8_t link;  // If it is not 0, the part is a list, and each item has the next one here.
    std::uint16_t extra;
  };

  std::uint8_t size;
  std::uint8_t tag_field;  // A byte that tells a thread from anything else.
  std::uint8_t tag;
  std::array<Part, 2> parts;
};

}  // namespace heapspy
