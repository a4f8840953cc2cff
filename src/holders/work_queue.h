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

  bool has_any_at_hand() const { return !at_hand_.empty(); }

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
      sort_sweep();
    }
    return sweep_[next_++];
  }

 private:
  // Jobs often come nearly in order. Then only the stragglers are sorted, and merged in.
  void sort_sweep() {
    constexpr std::size_t look_ahead = 4;
    const auto is_before = [](const Job& one, const Job& other) {
      return one.address < other.address;
    };
    std::size_t kept = 0;
    for (std::size_t next = 0; next < sweep_.size(); ++next) {
      if ((kept == 0 || !is_before(sweep_[next], sweep_[kept - 1])) &&
          !is_before(sweep_[std::min(next + look_ahead, sweep_.size() - 1)], sweep_[next]))
        std::swap(sweep_[kept++], sweep_[next]);
    }
    const auto stragglers = sweep_.begin() + kept;
    std::sort(stragglers, sweep_.end(), is_before);
    std::inplace_merge(sweep_.begin(), stragglers, sweep_.end(), is_before);
  }

  const MemoryWindow& window_;
  std::vector<Job> at_hand_;
  LargeArray<Job> sweep_;
  std::size_t next_ = 0;
  LargeArray<Job> later_;
};

}  // namespace heapspy
