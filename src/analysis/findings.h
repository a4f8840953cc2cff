#pragma once

#include <functional>

#include "report/report.h"

namespace heapspy {

// Takes suppressed sites out of their findings, joins findings that are one bug, adds each up, and
// puts the most suspicious sites and findings first. It moves no site from one owner to another.
void rank(Report& report);

// Drops these sites, unless they leak.
void drop_sites(Report& report, const std::function<bool(std::size_t)>& is_unwanted);

}  // namespace heapspy
