#pragma once

#include "base/output_file.h"
#include "report/report.h"

namespace heapspy {

// Whether the page is to ask its server for what comes next.
enum class PageUpdates : std::uint8_t { none, follow };

// All that the page's script shows, as JSON that is safe inside a script element.
void write_page_data(const Report& report, PageUpdates updates, const Writer& write);
// The page, with that in it.
void write_page(const Report& report, PageUpdates updates, const Writer& write);

}  // namespace heapspy
