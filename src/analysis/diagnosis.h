#pragma once

#include <optional>
#include <span>

#include "ledger/trend.h"
#include "report/report.h"

namespace heapspy {

struct DiagnosisFacts {
  const Report::Watch& watch;
  std::span<const Report::Site> sites;
  const Report::Process& process;        // With its memory and scan.
  std::optional<Growth> process_growth;  // If its anonymous memory keeps rising.
};

// The cause of the largest share of the growth.
Diagnosis diagnose_watch(const DiagnosisFacts& facts);
// Without a watch: of the largest share of the waste.
Diagnosis diagnose_scan(const Report::Process& process);

}  // namespace heapspy
