#pragma once

#include <vector>

#include "base/notice.h"
#include "target/target.h"

namespace heapspy {

inline constexpr Seconds longest_wait_for_transfers{2};

// Erases the finishers that any heapspy has written into the process or its descendants, after
// waiting for the transfers that they are finishing. Returns what is left, and the calls that
// this heapspy has cut short. Nothing may pause the process afterwards.
std::vector<Notice> remove_finishers(
    Target& target, const Deadline& deadline = Deadline(longest_wait_for_transfers));

bool has_finishers(const Target& target);

}  // namespace heapspy
