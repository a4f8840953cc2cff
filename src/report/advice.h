#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// What the watch could not see, each with its message: the warnings, and then its standing limits.
std::vector<Notice> all_notices(const Report& report);

// What to do about the report.
struct NextStep {
  std::string text;
  std::string command;  // If the text leads up to one. It stays on one line, to be copied.
};
NextStep next_step(const Report& report);

}  // namespace heapspy
