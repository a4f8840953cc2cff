#pragma once

#include <vector>

#include "report/report.h"

namespace heapspy {

// Sites count the sizes that were asked for, and a scan those that were given. Allocators round up
// by at most a quarter, or to their smallest block.
constexpr double most_usable_bytes(double requested_bytes, double blocks) {
  return 1.25 * requested_bytes + 32 * blocks;
}

// True if that is no more than healthy programs drop as they start or fork.
bool is_small_loss(std::uint64_t bytes, std::uint64_t blocks, const Report::Scan& scan);

// What each process has lost, by its sites and its scan together.
std::vector<Losses> losses_by_process(const Report& report);

}  // namespace heapspy
