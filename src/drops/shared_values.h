#pragma once

#include <set>
#include <span>
#include <vector>

#include "base/drop_evidence.h"
#include "base/memory_reader.h"

namespace heapspy {

// Only this much of a block is compared.
inline constexpr std::size_t compared_bytes = 256;

// The small numbers that the kept blocks have in common, and the freed ones lack. Nothing that
// could be text is among them, so they show nothing of the target's data.
std::vector<DropEvidence::Value> find_shared_values(std::span<const Bytes> kept,
                                                    std::span<const Bytes> freed,
                                                    const std::set<std::int64_t>& count_offsets);

}  // namespace heapspy
