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
  // The least that the scan has found beyond what findings and rules account for. In a watch that
  // did not see the whole life of the process, a small loss is left out.
  std::uint64_t bytes_without_sites = 0;
  std::uint64_t blocks_without_sites = 0;
  bool lack_sites = false;  // Most of the blocks are known from the scan alone.

  bool has_any_without_sites() const { return bytes_without_sites > 0 || blocks_without_sites > 0; }
  Losses& operator+=(const Losses& other);
};

// Sites count the sizes that were asked for, and a scan those that were given. Allocators round up
// by at most a quarter, or to their smallest block.
constexpr double most_usable_bytes(double requested_bytes, double blocks) {
  return 1.25 * requested_bytes + 32 * blocks;
}

// True if that is no more than healthy programs drop as they start or fork.
bool is_small_loss(std::uint64_t bytes, std::uint64_t blocks, const Report::Scan& scan);

Losses losses_of(const Report::Site& site);
Losses losses_of(const Report& report, const Report::Finding& finding);
// In the order of the processes.
std::vector<Losses> losses_by_process(const Report& report);
// `process` is one of the report's.
Losses losses_of(const Report& report, const Report::Process& process);
Losses total_losses(const Report& report);

}  // namespace heapspy
