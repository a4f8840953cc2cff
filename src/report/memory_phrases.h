#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// What its resident memory has grown by, and what that memory is.
std::vector<std::string> memory_sentences(const Report::Process& process);

}  // namespace heapspy
