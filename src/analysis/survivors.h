#pragma once

// The sites whose blocks a script's collector frees. See Evidence::Survivors.

#include <optional>
#include <span>

#include "analysis/evidence.h"
#include "analysis/trend.h"
#include "ledger/ledger.h"

namespace heapspy {

// After so many collections, garbage alone no longer takes a process to a new height.
inline constexpr std::uint64_t few_collections = 4;

void add_survivors(const Ledger& ledger, Evidence& evidence);

// Set if blocks from all through the life of these sites have survived.
std::optional<Growth> find_survivor_growth(const Evidence& evidence,
                                           std::span<const std::uint32_t> sites);

}  // namespace heapspy
