#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "scan/large_array.h"
#include "scan/memory_window.h"

namespace heapspy {

// Orders work on memory so that few reads do it: first what is at hand, and then the rest in sweeps
// from low addresses to high. `Job` has an `address`.
template <typename Job>
class WorkQueue {
 public:
  WorkQueue(const MemoryWindow& window, std::size_t expected) : window_(window) {
    sweep_.reserve(expected);
    later_.reserve(expected);
  }

  void push(const Job& job, bool is_urgent = false) {
    if (is_urgent || window_.holds(job.address, word_size)) {
      at_hand_.push_back(job);
    } else {
      later_.push_back(job);
    }
  }

  std::optional<Job> pop() {
    if (!at_hand_.empty()) {
      const Job job = at_hand_.back();
      at_hand_.pop_back();
      return job;
    }
    if (next_ == sweep_.size()) {
      if (later_.empty()) return std::nullopt;
      sweep_.clear();
      next_ = 0;
      std::swap(sweep_, later_);
      if (!std::ranges::is_sorted(sweep_, {}, &Job::address))
        std::ranges::sort(sweep_, {}, &Job::address);
    }
    return sweep_[next_++];
  }

 private:
  const MemoryWindow& window_;
  std::vector<Job> at_hand_;
  LargeArray<Job> sweep_;
  std::size_t next_ = 0;
  LargeArray<Job> later_;
};

}  // namespace heapspy
