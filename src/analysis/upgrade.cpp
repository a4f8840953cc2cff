#include "analysis/upgrade.h"

#include "analysis/balance.h"
#include "analysis/frame_roles.h"
#include "analysis/lines.h"

namespace heapspy {

void bring_up_to_date(Report& report) {
  classify_frames(report);
  for (Report::Site& site : report.sites) {
    if (is_runtimes_own(report, site)) site.runtimes_own = true;
    // A report by release 0.1 is written back as it was read.
    if (!site.blamed_frame && !site.stack.empty() && !report.is_migrated)
      site.blamed_frame = blamable_frames(report, site).front();
  }
  rebalance(report);
}

}  // namespace heapspy
