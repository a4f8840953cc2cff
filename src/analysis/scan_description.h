#pragma once

#include <optional>
#include <vector>

#include "analysis/evidence.h"
#include "analysis/frame_namer.h"

namespace heapspy {

// Puts a scan's results into a report's words.

// What has become of each site's blocks, and the way to them.
void add_fates(const Observations& observed, FrameNamer& namer, Evidence& evidence);
// Empty if no block was checked.
std::optional<Report::Scan> describe_scan(const Observations& observed, FrameNamer& namer);
// A forked child answers only for its sampled blocks. This is about the other lost blocks, if they
// are of sizes that it has made without recording them all.
std::optional<Notice> find_unsampled_in_fork(const Observations& observed);
// What the scan did not check.
void add_limits_of_scan(const Observations& observed, std::vector<Notice>& notices);

}  // namespace heapspy
