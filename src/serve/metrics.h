#pragma once

#include "base/output_file.h"
#include "report/report.h"

namespace heapspy {

// In Prometheus's text format. Only the worst findings and processes have series of their own.
void write_metrics(const Report& report, const Writer& write);

}  // namespace heapspy
