#include <cstring>

#include "snapshot/core_notes.h"

namespace heapspy {

// They come in the order of their numbers. They do not tell whether the thread is in a system call.
CoreThread thread_from_registers(ByteView general) {
  CoreThread thread;
  for (std::size_t number = 0; number < Registers::count; ++number) {
    MachineWord value = 0;
    std::memcpy(&value, &general[number * word_size], word_size);
    thread.registers.values.at(number) = value;
  }
  return thread;
}

}  // namespace heapspy
