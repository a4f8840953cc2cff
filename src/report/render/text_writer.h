#pragma once

#include "report/render/text_page.h"

namespace heapspy {

void write_text(const Report& report, const TextOptions& options, const Writer& write);
// Only the errors and references, which come before the findings.
void write_text_lead(const Report& report, const TextOptions& options, const Writer& write);
// Only the parts that are neither headlines, sites nor blind spots.
void write_text_details(const Report& report, const TextOptions& options, const Writer& write);

// The sections for --free-stacks, --refcount and --stats. Each is empty if the report lacks it.
void write_errors(const TextPage& page);
void write_frees(const TextPage& page);
void write_references(const TextPage& page);
void write_stats(const TextPage& page, const Report::Process& process);

// In text_holders.cpp.
void write_holders(const TextPage& page, const Report::Process& process);
void write_census(const TextPage& page, const Report::Process& process);
void write_growth_of_holders(const TextPage& page, const Report::Comparison& comparison);

}  // namespace heapspy
