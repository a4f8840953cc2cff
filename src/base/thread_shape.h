#pragma once

#include <array>
#include <cstdint>

namespace heapspy {

// Which memory holds the state of one of a runtime's threads, such as a Lua coroutine, so that a
// sample can take a copy of it along. Fields are offsets into the thread.
struct ThreadShape {
  // From the pointer in one field up to `extra` bytes past that in another. Unused without `extra`.
  struct Part {
    std::uint8_t start_field = 0;
    std::uint8_t end_field = 0;
    std::uint8_t link = 0;  // If it is not 0, the part is a list, and each item has the next here.
    std::uint16_t extra = 0;
    // Of a deep stack only the innermost calls are copied. Waiting for heapspy to read the rest
    // would cost as much as ten samples.
    std::uint8_t most_items = 24;
    // The two fields are in a record of this size, to which the thread's `record_field` points.
    std::uint8_t record_size = 0;
    std::uint8_t record_field = 0;
    std::uint8_t code_field = 0;  // With a roster: where an item points to the code that it runs.
  };

  // A runtime may list its threads, in groups, each with the thread pointer of the native thread
  // that runs it. Otherwise they are found in registers and on the stack, by their tag.
  struct Roster {
    std::uint64_t first_group = 0;  // Where the pointer to it is.
    std::uint16_t next_group = 0;
    std::uint16_t first_thread = 0;
    std::uint8_t next_thread = 0;
    std::uint8_t owner = 0;
  };

  std::uint8_t size = 0;
  std::uint8_t tag_field = 0;  // A byte that tells a thread from anything else.
  std::uint8_t tag = 0;
  std::array<Part, 2> parts;
  Roster roster;

  constexpr bool has_roster() const { return roster.first_group != 0; }
};

}  // namespace heapspy
