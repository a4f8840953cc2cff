#pragma once

#include <atomic>

#include "base/heap_census.h"
#include "control/console.h"

namespace heapspy {

// How far a scan has come. One thread may note that, while another shows it.
class ScanStatus {
 public:
  void note(const char* stage, double share) {
    stage_.store(stage, std::memory_order_relaxed);
    share_.store(share, std::memory_order_relaxed);
  }
  void note(const HeapCensus& census) {
    bytes_ = census.in_use_bytes;
    blocks_ = census.in_use_blocks;
  }

  // If it is time to. The heap's figures do not wait for their turn.
  void show(Console& console, std::uint64_t resident_bytes);

 private:
  std::atomic<const char*> stage_ = "starting";
  std::atomic<double> share_ = 0;
  std::atomic<std::uint64_t> bytes_ = 0;
  std::atomic<std::uint64_t> blocks_ = 0;
  bool lacks_figures_ = false;  // The last line did.
};

}  // namespace heapspy
