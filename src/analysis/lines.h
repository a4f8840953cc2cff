#pragma once

#include <span>
#include <vector>

#include "report/report.h"

namespace heapspy {

// The positions in a site's stack that can be blamed for it, innermost first. The first is the
// line that makes its blocks: the user's, if one is near enough to say anything.
std::vector<std::size_t> blamable_frames(const Report& report, const Report::Site& site);

// A runtime that heapspy cannot see into made the site's blocks itself, and not for an extension.
bool is_runtimes_own(const Report& report, const Report::Site& site);

// Sets each site's blamed_frame to the line that it allocates on, past any wrappers. A line is a
// wrapper if its blocks are kept when one caller uses it, and not when another does. For the sites
// of `is_lost`, kept means lost.
void set_lines(Report& report, const std::vector<bool>& is_lost);

}  // namespace heapspy
