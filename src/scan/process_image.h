#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "base/ids.h"
#include "base/mapping.h"
#include "base/memory_reader.h"
#include "base/notice.h"
#include "base/range_set.h"
#include "base_arch/registers.h"
#include "python/interpreter.h"
#include "scan/crew.h"

namespace heapspy {

// A process as a scan sees it. All of it may be corrupt or hostile.
class ProcessImage : public MemoryReader {
 public:
  struct Thread {
    Tid tid{};
    Registers general;
    Bytes registers;    // All of them.
    Address sp;         // Less the red zone.
    Bytes stack;        // If it runs on: the innermost frames, as they were with those registers.
    Address stack_top;  // Above its outermost frame. Its thread-local data lies beyond.
    Address thread_pointer;
    bool may_be_allocating = false;
    bool has_frames_below = false;  // It may be running on a signal's or a fiber's stack.
  };

  // Calls visit(address, bytes) for the shared memory that is not among `occupied`, and yet may
  // hold pointers. Returns how many bytes of that could not be read.
  virtual std::uint64_t read_unmapped_shared_pages(
      const std::function<void(Address, ByteView)>& /*visit*/) const {
    return 0;
  }

  // Private pages that other processes have too, since a fork.
  struct ForkSharing {
    RangeSet pages;
    double others_share = 0;  // On average: two thirds, if three processes have each.

    // The bytes that the other processes answer for.
    double others_part(AddressRange range) const {
      return static_cast<double>(pages.bytes_in(range)) * others_share;
    }
  };
  virtual ForkSharing read_fork_sharing() const { return {}; }

  // These four are for a process that runs on while it is read.
  // Renews `map`, `occupied` and `kernel_words`.
  virtual void refresh() {}
  // Renews `threads` in a short pause, and copies as many of the ranges, in order, as fit in it.
  virtual std::vector<Bytes> pause_and_copy(std::span<const AddressRange> /*ranges*/) { return {}; }
  // Whether the page has been unmapped or given back.
  virtual bool has_vanished(Address /*page*/) const { return false; }
  // A number that stays the same only while every thread sleeps. Empty if one is running.
  virtual std::optional<std::uint64_t> sleep_mark() const { return std::nullopt; }

  // Its helpers call `read_some` and `has_vanished`. An image that is made from another shares it.
  std::shared_ptr<Crew> crew = std::make_shared<Crew>();
  bool is_running = false;
  MemoryMap map;
  RangeSet occupied;  // The pages that may hold a pointer.
  RangeSet globals;
  RangeSet initialised_globals;
  RangeSet constants;  // Words that look like pointers, and are as their module's file has them.
  std::optional<python::Interpreter> python;  // Unless it is to be taken for a native program.
  std::vector<Thread> threads;
  std::vector<std::uint64_t> kernel_words;  // Kept by the kernel for the process.
  bool allocator_is_busy = false;           // A thread was stopped while changing the heap.
};

// Says why a scan has no result.
class ScanAbandoned : public std::runtime_error {
 public:
  explicit ScanAbandoned(const std::string& reason, ScanObstacle its_kind = ScanObstacle::other)
      : std::runtime_error(reason), kind(its_kind) {}

  ScanObstacle kind;
};

// Told of each stage and its share done, every few milliseconds. It may throw ScanAbandoned.
using ScanProgress = std::function<void(const char* stage, double share)>;

}  // namespace heapspy
