#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "report/report.h"

namespace heapspy {

// The lost and the used bytes of several processes, with the pages that they share counted once.
// Processes that are not among them may have the rest of a page, so a sum is at least its largest
// part.
class ScanTotal {
 public:
  ScanTotal() = default;
  explicit ScanTotal(std::span<const Report::Process> processes) {
    for (const Report::Process& process : processes) {
      if (process.scan) add(*process.scan);
    }
  }

  void add(const Report::Scan& scan) {
    const std::uint64_t lost = scan.proportional_lost_bytes.value_or(scan.lost_bytes);
    in_use_.add(scan.proportional_bytes.value_or(scan.in_use_bytes), scan.in_use_bytes);
    lost_.add(lost, scan.lost_bytes);
    const double share = lost < scan.lost_bytes
                             ? static_cast<double>(lost) / static_cast<double>(scan.lost_bytes)
                             : 1;
    lost_blocks_.add(
        static_cast<std::uint64_t>(std::llround(static_cast<double>(scan.lost_blocks) * share)),
        scan.lost_blocks);
  }

  Report::Scan scan() const {
    return {.lost_bytes = lost_.total(),
            .lost_blocks = lost_blocks_.total(),
            .in_use_bytes = in_use_.total()};
  }

 private:
  struct Sum {
    std::uint64_t own_parts = 0;
    std::uint64_t largest = 0;

    void add(std::uint64_t own_part, std::uint64_t whole) {
      own_parts += own_part;
      largest = std::max(largest, whole);
    }
    std::uint64_t total() const { return std::max(own_parts, largest); }
  };

  Sum in_use_;
  Sum lost_;
  Sum lost_blocks_;
};

}  // namespace heapspy
