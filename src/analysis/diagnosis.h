#pragma once

#include <optional>

#include "ledger/trend.h"
#include "report/report.h"

namespace heapspy {

// The cause of the largest share of the growth or, if there is none, of the waste. `process` is one
// of the report's, and `process_growth` is set if its anonymous memory keeps rising.
Diagnosis diagnose_watch(const Report& report, const Report::Process& process,
                         std::optional<Growth> process_growth);
// Without a watch: of the largest share of the waste.
Diagnosis diagnose_scan(const Report::Process& process);

}  // namespace heapspy
