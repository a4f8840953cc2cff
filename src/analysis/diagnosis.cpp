#include "analysis/diagnosis.h"

#include <algorithm>

namespace heapspy {
namespace {

constexpr double noticeable_bytes = 1 << 20;

// Free memory that was in use at the start is no growth.
double fragmentation_in(const Report::Process& process) {
  if (!process.memory || !process.memory->growth) return 0;
  const Report::Growth& growth = *process.memory->growth;
  const double free = growth.allocator_free_bytes.value_or(0);
  const double grown = free + growth.site_bytes + growth.mapping_bytes + growth.unexplained_bytes;
  return grown >= noticeable_bytes && free > grown / 2 ? free : 0;
}

}  // namespace

Diagnosis diagnose_watch(const DiagnosisFacts& facts) {
  std::optional<double> lost;
  std::optional<double> growing;
  double unclear = 0;
  double unclear_bytes = 0;
  for (const Report::Site& site : facts.sites) {
    if (site.verdict == Verdict::lost) lost = lost.value_or(0) + site.resident_growth();
    if (site.verdict == Verdict::growing) growing = growing.value_or(0) + site.resident_growth();
    if (site.verdict != Verdict::undecided) continue;
    unclear += std::max(0.0, site.resident_growth());
    // One or two heavy samples that happened to be live at the end are no reason for doubt.
    unclear_bytes += static_cast<double>(site.live_bytes_low) * site.resident_share();
  }
  const double leaking = lost.value_or(0) + growing.value_or(0);
  if (fragmentation_in(facts.process) > leaking * facts.watch.seconds)
    return Diagnosis::fragmentation;
  // A request for 8 bytes takes 32, so sites may account for only 8 / 32 of what they cause.
  constexpr double explained_share = 0.25;
  if (facts.process_growth &&
      leaking + unclear < facts.process_growth->bytes_per_second * explained_share)
    return Diagnosis::unexplained;
  if (lost || growing) return lost >= growing ? Diagnosis::leak : Diagnosis::growth;

  constexpr double negligible_bytes = noticeable_bytes / 16;
  const bool knows_enough = !facts.process_growth && facts.watch.samples > 0 &&
                            facts.watch.seconds >= 1 && unclear_bytes < negligible_bytes &&
                            facts.watch.dropped_events == 0;
  return knows_enough ? Diagnosis::steady : Diagnosis::undecided;
}

Diagnosis diagnose_scan(const Report::Process& process) {
  if (!process.scan || !process.memory || !process.memory->resident) return Diagnosis::undecided;
  const std::uint64_t free = process.memory->resident->allocator_free_bytes.value_or(0);
  if (static_cast<double>(free) >= noticeable_bytes && free > process.memory->resident->heap_bytes)
    return Diagnosis::fragmentation;
  return process.scan->lost_bytes > 0 ? Diagnosis::leak : Diagnosis::undecided;
}

}  // namespace heapspy
