#include "watch/scan_limits.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "attach/memory_limit.h"
#include "base/units.h"
#include "control/signals.h"
#include "scan/process_image.h"
#include "watch/own_memory.h"

namespace heapspy {

ScanLimits::ScanLimits(const WatchOptions& options, bool is_at_exit)
    : own_bytes_before_(own_resident_bytes()) {
  if (options.scan.when == ScanOptions::When::always) return;
  if (!is_at_exit) max_pause_ = options.scan.max_pause;
  is_on_small_device_ = !options.wants_report;
}

void ScanLimits::require_time_to_stop(std::size_t threads, std::uint64_t bytes_to_scan) const {
  // Estimates, to refuse early. On a slower machine `check` still ends the pause in time.
  constexpr Seconds for_each_thread{40e-6};
  constexpr double bytes_per_second = 200e6;
  const Seconds needed = for_each_thread * static_cast<double>(threads) +
                         Seconds(static_cast<double>(bytes_to_scan) / bytes_per_second);
  if (needed <= max_pause_) return;
  throw ScanAbandoned(
      fmt::format("it would pause the process for about {}; allow that with --max-pause",
                  format_duration(needed)),
      ScanObstacle::pause_too_long);
}

Seconds ScanLimits::time_to_copy() const {
  return std::min(Seconds(0.0015), max_pause_ / 4);
}

void ScanLimits::check() {
  if (finish_is_requested() || is_cancelled_)
    throw ScanAbandoned("it was interrupted", ScanObstacle::interrupted);
  // Letting the threads go takes time too.
  if (stopped_ && stopped_->elapsed() * 1.25 > max_pause_)
    throw ScanAbandoned("it did not fit in --max-pause", ScanObstacle::pause_too_long);
  if (!next_memory_check_.passed()) return;
  check_memory();
  next_memory_check_ = Deadline(Seconds(0.01));
}

// Any limit that heapspy shares with the target is among its own. A table that the scan makes in
// one go is at most 1.5 times what it has already, and between two checks it fills under 16 MiB.
void ScanLimits::check_memory() const {
  constexpr std::uint64_t on_a_device = 15 << 20;
  constexpr std::uint64_t reserve = 16 << 20;
  constexpr std::uint64_t harmless = 2 << 20;
  // Much of it may be code that is done with, and that the kernel maps in large pieces.
  if (is_on_small_device_ && own_resident_bytes() > on_a_device - harmless / 2) shed_memory();
  const std::uint64_t own = own_resident_bytes();
  if (is_on_small_device_ && own > on_a_device) {
    throw ScanAbandoned(
        "it needs more memory than heapspy takes on a device; allow that with --scan always",
        ScanObstacle::low_memory);
  }
  const std::uint64_t taken = own - std::min(own, own_bytes_before_);
  if (taken > harmless && memory_to_spare(Pid{getpid()}) < reserve + taken * 3 / 2) {
    throw ScanAbandoned(
        "heapspy would come close to the memory limit; run it outside the process's control "
        "group, or give it more room",
        ScanObstacle::low_memory);
  }
}

}  // namespace heapspy
