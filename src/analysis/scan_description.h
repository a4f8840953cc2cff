#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/frame_namer.h"

namespace heapspy {

// Puts a scan's results into a report's words.

// `sites` are in the ledger's order.
void add_fates(const ScanResult& scan, FrameNamer& namer, std::span<Report::Site> sites);
// As a site with no stack. Empty if the range turns out to be the allocator's.
std::optional<Report::Site> describe_older(const FillingGrowth::Older& older,
                                           const Observations& observed, FrameNamer& namer);
// Empty if no block was checked.
std::optional<Report::Scan> describe_scan(const Observations& observed, FrameNamer& namer);
// A forked child answers only for its sampled blocks. This is about the other lost blocks, if they
// are of sizes that it has made without recording them all.
std::optional<Notice> find_unsampled_in_fork(const Observations& observed);
// What the scan did not check.
void add_limits_of_scan(const Observations& observed, std::vector<Notice>& notices);

}  // namespace heapspy
