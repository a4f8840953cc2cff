#pragma once

#include <span>
#include <vector>

#include "report/report.h"

namespace heapspy {

// Lost memory in totals, as a finished run or a scan speaks of it.
struct Losses {
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;
  std::uint64_t suppressed_bytes = 0;
  std::uint64_t suppressed_blocks = 0;
  bool lack_sites = false;  // Most of the blocks are known from the scan alone.

  Losses& operator+=(const Losses& other);
};

Losses losses_of(const Report::Site& site);
Losses losses_of(const Report& report, const Report::Finding& finding);
// In the order of the processes.
std::vector<Losses> losses_by_process(const Report& report);
Losses total_losses(const Report& report);

}  // namespace heapspy
