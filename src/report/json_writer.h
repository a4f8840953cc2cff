#pragma once

#include <string>

#include "base/output_file.h"
#include "report/report.h"

namespace heapspy {

// ASCII only, with a line for each site and frame. Bytes that are not UTF-8 become U+FFFD.
void write_json(const Report& report, const Writer& write);

}  // namespace heapspy
