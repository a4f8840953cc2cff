#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "ledger/peak_log.h"

namespace heapspy {

// What a process has surely grown by since its size was last read, going by its small blocks. One
// that is killed has no size any more, and on a busy machine the last reading can be far behind.
// Blocks up to the most that it had at any reading may have fitted into memory that it kept.
class UnreadRise {
 public:
  void note_reading(Seconds time) {
    read_at_ = time;
    if (blocks_.bytes >= most_read_.bytes) most_read_ = blocks_;
  }

  // After each event. It may have waited in the queue since before the reading.
  void note_blocks(Seconds time, PeakLog::Amount blocks) {
    blocks_ = blocks;
    if (time <= read_at_) note_reading(read_at_);
  }

  std::uint64_t bytes() const {
    const double error = std::sqrt(std::max(blocks_.variance - most_read_.variance, 0.0));
    return static_cast<std::uint64_t>(std::max(blocks_.bytes - most_read_.bytes - error, 0.0));
  }

 private:
  Seconds read_at_{};
  PeakLog::Amount blocks_;
  PeakLog::Amount most_read_;
};

}  // namespace heapspy
