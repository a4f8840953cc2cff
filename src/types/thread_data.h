#pragma once

#include "base/memory_reader.h"
#include "symbols/module.h"

namespace heapspy {

// Where a module's thread-local variables start in one thread. Null if it has none there.
Address find_thread_data(const Module& module, Address thread_pointer, const MemoryReader& memory);

}  // namespace heapspy
