#pragma once

// How much of a process was checked. The headline and the gate both go by this, so that a report
// cannot say "No leaks" where the gate could not tell. Each `process` is one of the report's.

#include <initializer_list>

#include "report/report.h"

namespace heapspy {

// The first that the process has given, of any of these kinds. Null if there is none.
const Notice* find_notice(const Report& report, const Report::Process& process,
                          std::initializer_list<NoticeKind> kinds);

// Why the report does not cover all that the process did, whatever its scan has found.
const Notice* find_gap(const Report& report, const Report::Process& process);
// Why the report does not cover all the processes that it should.
const Notice* find_missed_process(const Report& report);

// A scan has looked at all the blocks that it had at the end of the watch.
bool is_scanned_at_end(const Report& report, const Report::Process& process);
// And has found each to be either lost or held.
bool is_scanned_in_full(const Report& report, const Report::Process& process);

}  // namespace heapspy
