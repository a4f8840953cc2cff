#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// What the watch could not see, in sentences.
std::vector<std::string> blind_spots(const Report& report);

// What to do about the report.
std::string next_step(const Report& report);

}  // namespace heapspy
