#pragma once

#include "report/text_page.h"

namespace heapspy {

void write_text(const Report& report, const TextOptions& options, const Writer& write);
// Only the errors and references, which come before the findings.
void write_text_lead(const Report& report, const TextOptions& options, const Writer& write);
// Only the parts that are neither headlines, sites nor blind spots.
void write_text_details(const Report& report, const TextOptions& options, const Writer& write);

}  // namespace heapspy
