#pragma once

#include "report/text_page.h"

namespace heapspy {

// The sections for --free-stacks, --refcount and --stats. Each is empty if the report lacks it.
void write_errors(const TextPage& page);
void write_frees(const TextPage& page);
void write_references(const TextPage& page);
void write_stats(const TextPage& page, const Report::Process& process);

}  // namespace heapspy
