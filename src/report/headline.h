#pragma once

#include <string>

#include "report/process_order.h"

namespace heapspy {

// The diagnosis of one of the report's processes, in a sentence or two.
std::string diagnosis_text(const Report& report, const Report::Process& process);
// The same for all the processes of a finished run together.
std::string run_headline(const Report& report);
// And for several that were watched or scanned, given worst first.
std::string service_headline(const Report& report, const Processes& all);

}  // namespace heapspy
