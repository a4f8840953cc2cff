#pragma once

#include <string>

#include "report/report.h"

namespace heapspy {

// The diagnosis of one of the report's processes, in a sentence or two.
std::string diagnosis_text(const Report& report, const Report::Process& process);

}  // namespace heapspy
