#include "watch/scan_status.h"

#include <fmt/format.h>

#include "base/units.h"

namespace heapspy {

void ScanStatus::show(Console& console, std::uint64_t resident_bytes) {
  const std::uint64_t blocks = blocks_;
  if (!console.wants_progress() && !(lacks_figures_ && blocks > 0)) return;
  lacks_figures_ = blocks == 0;
  std::string subject = resident_bytes > 0 ? " " + format_bytes(resident_bytes) : "";
  if (blocks > 0)
    subject = fmt::format(" {} in {}", format_bytes(bytes_.load()), format_count(blocks, "block"));
  console.show_progress(
      fmt::format("scanning{}: {}, {:.0f}%", subject, stage_.load(), 100 * share_.load()));
}

}  // namespace heapspy
