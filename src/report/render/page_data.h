#pragma once

#include "base/output_file.h"
#include "report/report.h"

namespace heapspy {

// Whether the page is to ask its server for what comes next.
enum class Sequel : std::uint8_t { none, follows };

// All that the page's script shows, as JSON that is safe inside a script element.
void write_page_data(const Report& report, Sequel sequel, const Writer& write);
// The page, with that in it.
void write_page(const Report& report, Sequel sequel, const Writer& write);

}  // namespace heapspy
