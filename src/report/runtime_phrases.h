#pragma once

#include <string>

#include "report/report.h"

namespace heapspy {

// These two are empty unless the process has a `runtime_heap`.
std::string runtime_heap_headline(const Report::Process& process);
// One sentence, for where something else leads.
std::string runtime_heap_remark(const Report::Process& process);
// For a process that shows no growth or loss: what that does not cover. Empty if there is nothing.
std::string runtime_heap_caveat(const Report::Process& process);
// Such as "probably in the Java heap".
std::string runtime_heap_place(const Report::Process& process);

// One of an OpaqueRuntime's sentences, for this process.
std::string runtime_advice(std::string_view sentence, const Report::Process& process);

}  // namespace heapspy
