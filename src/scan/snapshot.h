#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/mapping.h"
#include "base/memory_reader.h"
#include "base/range_set.h"

namespace heapspy {

// A process at one moment. All of it may be corrupt or hostile.
struct Snapshot {
  struct Thread {
    Tid tid{};
    Bytes registers;
    Address sp;         // Less the red zone.
    Address stack_top;  // Above its outermost frame. Its thread-local data lies beyond.
    Address thread_pointer;
    bool may_be_allocating = false;
    bool has_frames_below = false;  // It runs on a signal's or a fiber's stack.
  };

  const MemoryReader* memory = nullptr;
  MemoryMap map;
  RangeSet occupied;  // The pages that may hold a pointer.
  RangeSet globals;
  RangeSet initialised_globals;
  std::vector<Thread> threads;
  std::vector<std::uint64_t> kernel_words;  // Kept by the kernel for the process.
  bool allocator_is_busy = false;           // A thread is in the middle of changing glibc's heap.
};

// Says why a scan has no result.
class ScanAbandoned : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Told of each stage and its share done, every few milliseconds. It may throw ScanAbandoned.
using ScanProgress = std::function<void(std::string_view stage, double share)>;

}  // namespace heapspy
