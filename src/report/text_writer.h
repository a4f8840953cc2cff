#pragma once

#include "base/output_file.h"
#include "report/report.h"

namespace heapspy {

struct TextOptions {
  std::size_t top = 5;   // Findings, and other sites, to show.
  bool verbose = false;  // Every site, with whole stacks and paths.
};

void write_text(const Report& report, const TextOptions& options, const Writer& write);

}  // namespace heapspy
