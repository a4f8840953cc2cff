#include "analysis/diagnosis.h"

#include "report/balance.h"
#include "report/losses.h"

namespace heapspy {
namespace {

constexpr double noticeable_bytes = 1 << 20;

bool is_mostly_unexplained(const Balance& books, Growth growth) {
  // A request for 8 bytes takes 32, so sites may account for only 8 / 32 of what they cause.
  constexpr double explained_share = 0.25;
  return books.has_risen() && books.growth.unexplained_bytes > books.rise / 2 &&
         books.leaking_rate + books.undecided_rate < growth.bytes_per_second * explained_share;
}

}  // namespace

Diagnosis diagnose_watch(const Report& report, const Report::Process& process,
                         std::optional<Growth> process_growth) {
  const Balance books(report, process);
  if (process.is_finished() && books.losses.blocks > 0) return Diagnosis::leak;
  if (process.runtime_heap && books.is_led_by_runtime_heap()) {
    return process.runtime_heap->growth_bytes_per_second ? Diagnosis::unexplained
                                                         : Diagnosis::undecided;
  }
  if (books.is_fragmenting() && books.growth.allocator_free_bytes > books.leaked_bytes)
    return Diagnosis::fragmentation;
  if (process_growth && !process.runtime_heap && is_mostly_unexplained(books, *process_growth))
    return Diagnosis::unexplained;
  const bool is_losing = books.has_lost && !books.has_lost_once();
  if ((is_losing || books.has_growing) && !books.is_slight()) {
    return is_losing && 2 * books.lost_rate >= books.leaking_rate ? Diagnosis::leak
                                                                  : Diagnosis::growth;
  }
  if (process.is_finished() && process.scan) return Diagnosis::steady;
  if (books.holds_much_lost()) return Diagnosis::leak;
  if (books.holds_much_free()) return Diagnosis::fragmentation;
  if (is_losing) return Diagnosis::leak;

  constexpr double negligible_bytes = noticeable_bytes / 16;
  const bool keeps_rising = process_growth && process_growth->bytes >= noticeable_bytes / 2;
  const bool knows_enough = report.watch.samples > 0 && report.watch.seconds >= 1 &&
                            report.watch.dropped_events == 0 &&
                            books.undecided_bytes < negligible_bytes;
  return knows_enough && !books.has_growing && !books.has_suppressed && !books.has_risen() &&
                 !keeps_rising && !process.runtime_heap && !books.holds_some_lost()
             ? Diagnosis::steady
             : Diagnosis::undecided;
}

Diagnosis diagnose_scan(const Report::Process& process) {
  if (!process.scan || !process.memory || !process.memory->resident) return Diagnosis::undecided;
  const std::uint64_t free = process.memory->resident->allocator_free_bytes.value_or(0);
  // These take memory a huge page or a few spans at a time, however little is needed.
  const bool keeps_reserve = process.allocator == "jemalloc" || process.allocator == "tcmalloc" ||
                             process.allocator == "mimalloc";
  const double reserve = (keeps_reserve ? 8 : 1) * noticeable_bytes;
  if (!process.runtime_heap && static_cast<double>(free) >= reserve &&
      free > process.memory->resident->heap_bytes)
    return Diagnosis::fragmentation;
  const Report::Scan& scan = *process.scan;
  return is_small_loss(scan.lost_bytes, scan.lost_blocks, scan) ? Diagnosis::undecided
                                                                : Diagnosis::leak;
}

}  // namespace heapspy
