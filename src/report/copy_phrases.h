#pragma once

#include <string>

#include "report/summary.h"

namespace heapspy {

// The words for pages that a process has copied since its fork. Each is empty if it has not, or
// too few.

std::string copying_text(const Report::Process& process);
// What is on those pages.
std::string copied_contents_text(const Report::Process& process);
std::string step_for_copying(const Report::Process& process);

// What the living processes take together, if that is much less than their sizes add up to.
std::string family_size_text(const Report& report);

}  // namespace heapspy
