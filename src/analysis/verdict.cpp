#include "analysis/verdict.h"

#include <algorithm>

namespace heapspy {

Reason find_reason(const Measurement& measured) {
  const bool has_grown = measured.rise && !measured.is_replacing && !measured.is_count_level;
  const bool is_counted = measured.count >= Measurement::Count::classes;
  const bool is_level = measured.is_count_level || (measured.has_levelled_off && !measured.ceiling);
  if (measured.kind == OwnerKind::runtime_heap && has_grown) return Reason::runtime_heap;
  if (measured.kind == OwnerKind::interpreter && !measured.is_freed_again)
    return Reason::interpreter;
  if (measured.kind == OwnerKind::lost) return Reason::lost;
  if (has_grown && !measured.ceiling && measured.kind != OwnerKind::interpreter)
    return is_counted ? Reason::grown : Reason::rising;
  if (measured.ceiling && !measured.is_freed_again && !measured.is_count_level &&
      !measured.is_replacing)
    return Reason::levelling_off;
  if (is_level && !measured.is_freed_again) return Reason::level;
  if (measured.is_freed_again) return Reason::transient;
  if (measured.is_replacing && (measured.rise || measured.ceiling)) return Reason::replacing;
  return measured.awaits_collection ? Reason::awaiting_collection : Reason::too_little_evidence;
}

Verdict verdict_of(Reason reason) {
  switch (reason) {
    case Reason::lost:
      return Verdict::lost;
    case Reason::grown:
    case Reason::rising:
      return Verdict::growing;
    case Reason::interpreter:
    case Reason::level:
      return Verdict::steady;
    case Reason::transient:
      return Verdict::transient;
    default:
      return Verdict::undecided;
  }
}

double rate_of(const Measurement& measured) {
  using enum Measurement::Count;
  const double by_count = measured.counted_bytes / measured.span.count();
  if (measured.count == exact) return measured.is_count_level ? 0 : by_count;
  const double by_curve = measured.rise ? measured.rise->bytes_per_second
                          : measured.kind == OwnerKind::lost
                              ? measured.sampled_bytes / measured.span.count()
                              : measured.recent_slope;
  return measured.count == classes ? std::min(by_curve, by_count) : by_curve;
}

}  // namespace heapspy
