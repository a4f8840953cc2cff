#pragma once

#include "report/render/gate_outcome.h"
#include "report/render/text_page.h"
#include "report/summary.h"

namespace heapspy {

// Whatever fails the gate is shown, however little else is wanted.
void write_text(const Report& report, const TextOptions& options, const Writer& write,
                const GateOutcome& outcome = {});
// Only the errors and references, which come before the findings.
void write_text_lead(const TextPage& page, const ReportSummary& summary);
// Only the parts that are neither headlines, sites nor blind spots.
void write_text_details(const TextPage& page, const ReportSummary& summary);
// Its figures and its stack.
void write_site(const TextPage& page, std::string_view indent, const Report::Site& site);

// In text_losses.cpp.
void write_lost_blocks(const TextPage& page, const Report::Process& process, bool fails_gate);
void write_lost_groups(const TextPage& page, const Report::Scan& scan);

// In text_summary.cpp.
void write_summary(const TextPage& page, const ReportSummary& summary);
// What one of several processes would have said by itself.
void write_process(const TextPage& page, const Report::Process& process);
// The names of its columns and then its first rows, aligned.
std::vector<std::string> table_lines(const ReportSummary::Table& table, std::size_t rows);

// The sections for --free-stacks, --refcount and --stats. Each is empty if the report lacks it.
void write_errors(const TextPage& page);
void write_frees(const TextPage& page);
void write_references(const TextPage& page);
void write_stats(const TextPage& page, const Report::Process& process);

// In text_answers.cpp. Those to --holder, --type and --why.
bool has_answers(const Report::Process& process);
void write_answers(const TextPage& page, const Report::Process& process);

// In text_holders.cpp.
void write_holders(const TextPage& page, const Report::Process& process);
void write_census(const TextPage& page, const Report::Process& process);

}  // namespace heapspy
