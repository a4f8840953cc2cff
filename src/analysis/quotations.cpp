#include "analysis/quotations.h"

#include "base/secrets.h"
#include "report/phrases.h"

namespace heapspy {

void finish_quotations(Report& report, Secrets secrets) {
  for (Report::Process& process : report.processes) {
    if (secrets == Secrets::masked) process.command = mask_command(process.command);
  }
  for (Report::Frame& frame : report.frames) {
    if (!frame.source) continue;
    if (secrets == Secrets::masked) frame.source = mask_source_line(*frame.source);
    // A saved report's line has been cut already, and has three dots more.
    constexpr std::size_t longest = 84;
    if (frame.source->size() > longest + 3) frame.source = shortened(*frame.source, longest);
  }
}

}  // namespace heapspy
