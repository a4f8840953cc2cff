#pragma once

#include <cstdint>

#include "report/report.h"

namespace heapspy {

enum class Secrets : std::uint8_t { masked, shown };

// Readies what a report quotes from the process, its command lines and source lines, for a reader.
// Long source lines are cut only here, since half of a credential would not be recognised.
void finish_quotations(Report& report, Secrets secrets);

}  // namespace heapspy
