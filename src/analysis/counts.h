#pragma once

// Samples see only the blocks that are made during the watch. So they take a queue's inflow for its
// growth, and a full cache for one that fills, and they miss what is rare on a busy line. Two
// counts of the heap have none of these faults, but do not know the lines. This puts the two
// together.

#include <functional>
#include <optional>
#include <span>

#include "analysis/suspects.h"

namespace heapspy {

// A number of blocks that do not come and go by chance. As many samples give a size to a fifth.
inline constexpr double many_blocks = 32;

// In usable bytes, as if over the whole watch. Empty unless the owner was counted twice.
std::optional<double> growth_of_owner(const Evidence& evidence, std::uint32_t owner);

// The same of the heap's size classes that are wanted. 0 unless it was counted twice.
double growth_of_heap(const Evidence& evidence, const std::function<bool(std::size_t)>& is_wanted);

// The heap's growth, less what has been lost and what other holders and lines have grown by.
double growth_left_for(const Evidence& evidence, std::uint32_t owner);

// Shares the growth of each size class out among the suspects. Growth that no sample shows goes to
// the line that could have made it unseen, and if it has an owner, that becomes the line's.
void count_suspects(Evidence& evidence, std::span<Suspect> suspects);

}  // namespace heapspy
