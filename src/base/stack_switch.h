#pragma once

#include <cstdint>

namespace heapspy {

// A runtime's function that leaves a stack of its own to call native code on the thread's, as Go's
// asmcgocall does. This says how to get from its return address to the stack that it left.
struct StackSwitch {
  // The return address lies in this code.
  std::uint64_t code_start = 0;
  std::uint32_t code_size = 0;
  // So many words above that is a pointer to the other stack's owner.
  std::uint8_t owner_word = 0;
  // The words of the owner that hold that stack's pointer and its top.
  std::uint8_t pointer_word = 0;
  std::uint8_t top_word = 0;
};

}  // namespace heapspy
