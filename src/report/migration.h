#pragma once

#include <span>

#include "report/report.h"

namespace heapspy {

// Infers what a report by release 0.1 lacks. Nothing else may look at the wording of a message.
void migrate(Report& report, std::span<const std::string> warnings);

}  // namespace heapspy
