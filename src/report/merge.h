#pragma once

#include <vector>

#include "report/report.h"

namespace heapspy {

// One report from those of several processes that were watched side by side. There must be at
// least one. Costs are those of the process that paid the most.
Report combine_processes(std::vector<Report> parts);

}  // namespace heapspy
