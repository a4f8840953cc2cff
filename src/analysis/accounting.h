#pragma once

#include <optional>

#include "analysis/trend.h"
#include "base/heap_census.h"
#include "base/process_figures.h"
#include "ledger/observations.h"
#include "report/report.h"

namespace heapspy {

// `heap` is null unless all of it was walked at that moment.
Report::Resident describe_resident(const ResidentSplit& split, const HeapCensus* heap);

// Empty unless the process has copied enough of the pages that it shared to speak of.
std::optional<Report::Copying> describe_copying(const Observations& observed);

// Splits the change in the resident memory of the report's one process into parts that add up to
// it, and says how soon that growth reaches its limit. `rise` is of its anonymous memory.
void account_for_process(Report& report, const std::optional<Report::Resident>& before,
                         std::optional<std::uint64_t> room, std::optional<Growth> rise);

}  // namespace heapspy
