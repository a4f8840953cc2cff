#include "report/balance.h"

#include <algorithm>

#include "report/runtime_frames.h"

namespace heapspy {
namespace {

constexpr double kibibyte = 1 << 10;
constexpr double mebibyte = 1 << 20;
constexpr double much_free = 8 * mebibyte;
constexpr double slight_rate = 4 * kibibyte;

// Its blocks are all of about one age, and the scan has found none like them from before the watch.
bool has_lost_at_one_moment(const Report::Site& site, double watched) {
  return site.oldest_age_seconds && site.mean_age_seconds && !site.older_lost_blocks &&
         !site.counted && *site.oldest_age_seconds - *site.mean_age_seconds < watched / 50;
}

}  // namespace

Balance::Balance(const Report& report, const Report::Process& process)
    : losses(losses_of(report, process)),
      seconds(process.seconds.value_or(report.watch.seconds)),
      process_(process) {
  const auto index = static_cast<std::uint32_t>(&process - report.processes.data());
  for (const Report::Site& site : report.sites) {
    if (!report.is_site_of(process, site)) continue;
    saw_any = true;
    ceiling += static_cast<double>(site.tends_to_bytes.value_or(0));
    if (site.verdict == Verdict::undecided) {
      undecided_rate += std::max(0.0, site.resident_growth());
      // One or two heavy samples that happened to be live at the end are no reason for doubt.
      undecided_bytes += static_cast<double>(site.live_bytes_low) * site.resident_share();
    }
    if (!is_leak(site.verdict)) continue;
    constexpr double overhead_of_block = 16;
    const double share = site.share_in(index);
    const double rate = site.resident_growth() * share;
    leaked_bytes +=
        rate * seconds + static_cast<double>(site.live_blocks) * share * overhead_of_block;
    if (site.suppressed) {
      has_suppressed = true;
      suppressed_rate += rate;
      suppressed_losses_ += share * static_cast<double>(site.lost_bytes.value_or(0) +
                                                        site.older_lost_bytes.value_or(0));
      continue;
    }
    (site.verdict == Verdict::lost ? has_lost : has_growing) = true;
    keeps_losing_ |= site.verdict == Verdict::lost && !has_lost_at_one_moment(site, seconds);
    lost_rate += site.verdict == Verdict::lost ? rate : 0;
    leaking_rate += rate;
    if (!is_runtimes_own(report, site)) extension_rate_ += rate;
  }
  if (!process.memory) return;
  resident_ = static_cast<double>(process.memory->resident_bytes_end);
  growth = process.memory->growth.value_or(Report::Growth{
      .unexplained_bytes = resident_ - static_cast<double>(process.memory->resident_bytes_start)});
  rise = growth.site_bytes + growth.allocator_free_bytes.value_or(0) + growth.mapping_bytes +
         growth.stack_bytes + growth.shared_bytes.value_or(0) + growth.unexplained_bytes;
}

bool Balance::is_slight() const {
  return process_.end == WatchEnd::detached && leaking_rate < slight_rate &&
         leaking_rate * seconds < std::min(256 * kibibyte, resident_ / 100);
}

bool Balance::has_risen() const {
  const double noticeable = std::max(mebibyte, resident_ / 1000);
  return rise >= noticeable ||
         (rise >= noticeable / 2 && growth.unexplained_bytes >= noticeable / 2);
}

// Free memory that was in use at the start is no growth. A program that frees its data as it ends
// leaves a heap that is all free, and that says nothing of how it ran.
bool Balance::is_fragmenting() const {
  return !process_.is_finished() && rise >= much_free && growth.allocator_free_bytes > rise / 2;
}

// Garbage fills such a heap too, so a native leak comes first even if it is the slower. But what
// the runtime allocates itself may only be growing along with its heap.
bool Balance::is_led_by_runtime_heap() const {
  if (!process_.runtime_heap || std::max(lost_rate, extension_rate_) >= slight_rate) return false;
  const auto bytes = static_cast<double>(process_.runtime_heap->bytes);
  return !has_risen() ? bytes >= leaking_rate * seconds
                      : bytes >= std::max(leaked_bytes, growth.allocator_free_bytes.value_or(0));
}

// Under `run`, one lost block is a leak.
bool Balance::has_lost_once() const {
  return has_lost && !keeps_losing_ && !process_.start && process_.scan &&
         is_small_loss(losses.bytes, losses.blocks, *process_.scan);
}

bool Balance::holds_some_lost() const {
  if (!process_.scan) return false;
  const double lost = static_cast<double>(process_.scan->lost_bytes) - suppressed_losses_;
  const double share = static_cast<double>(process_.scan->in_use_bytes) / 20;
  return lost >= std::clamp(share, 64 * kibibyte, mebibyte) &&
         (losses.has_any_without_sites() || has_lost) && lost > 2 * leaked_bytes;
}

bool Balance::holds_much_lost() const {
  return holds_some_lost() && static_cast<double>(process_.scan->lost_bytes) >= mebibyte;
}

bool Balance::holds_much_free() const {
  if (process_.is_finished() || !process_.memory || !process_.memory->resident) return false;
  const Report::Resident& resident = *process_.memory->resident;
  const auto free = static_cast<double>(resident.allocator_free_bytes.value_or(0));
  return free >= much_free && free > resident_ / 2 &&
         resident.allocator_free_bytes > resident.heap_bytes;
}

}  // namespace heapspy
