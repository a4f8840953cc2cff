#include "probe/jump/fixed_cost.h"

#include <algorithm>
#include <cmath>
#include <system_error>
#include <utility>

namespace heapspy {

stub::Curfew::Phase choose_curfew(const Workload& work, const FastPathCost& cost, double budget,
                                  stub::Curfew::Phase before) {
  // The samples have the rest.
  constexpr double share_of_budget = 0.75;
  // A rare leak may share its place with busy code. At this rate, one in a million shows within
  // seconds even so.
  constexpr double calls_per_second_for_places = 3e6;
  // So that a process on the border does not go to and fro.
  const auto margin = [before](stub::Curfew::Phase phase) { return before >= phase ? 0.75 : 1; };
  // As the report reckons its `overhead`.
  const Seconds allowed = std::max(work.processor_time, work.time / 4) * budget * share_of_budget;
  if (cost.whole() * work.calls <= allowed * margin(stub::Curfew::for_contexts))
    return stub::Curfew::none;
  const double calls = work.calls / margin(stub::Curfew::for_places);
  return (cost.floor + cost.context) * calls > allowed &&
                 calls >= calls_per_second_for_places * work.time.count()
             ? stub::Curfew::for_places
             : stub::Curfew::for_contexts;
}

FixedCost::Totals FixedCost::totals(Seconds processor_time) const {
  const auto counted = static_cast<double>(Countdowns(shared_).calls());
  const double calls = std::max(counted + static_cast<double>(skipped_calls_), totals_.calls);
  const double new_calls = calls - totals_.calls;
  const double new_counted = std::min(counted - totals_.counted_calls, new_calls);
  // A process that has ended has no processor time any more.
  const Seconds running =
      processor_time > processor_time_ ? processor_time - processor_time_ : period_.elapsed();
  const FastPathCost cost = fast_path_cost(running / std::max(new_calls, 1.0));
  const double told_apart =
      new_counted + std::ldexp(new_calls - new_counted, clock_ ? -clock_->place_thinning() : 0);
  return {totals_.time + cost.floor * new_calls + cost.context * told_apart +
              cost.countdown * new_counted,
          totals_.floor + cost.floor * new_calls, calls, counted};
}

void FixedCost::review(Seconds processor_time, bool allows_curfew) {
  constexpr double kept = 0.75;
  const Totals now = totals(processor_time);
  recent_ = {recent_.calls * kept + (now.calls - totals_.calls),
             recent_.time * kept + std::exchange(period_, {}).elapsed(),
             recent_.processor_time * kept + std::max(processor_time - processor_time_, Seconds())};
  totals_ = now;
  processor_time_ = processor_time;
  const stub::Curfew::Phase before = clock_ ? clock_->last_phase() : stub::Curfew::none;
  const FastPathCost cost = fast_path_cost(recent_.processor_time / std::max(recent_.calls, 1.0));
  const auto wanted =
      allows_curfew ? choose_curfew(recent_, cost, budget_, before) : stub::Curfew::none;
  if (wanted == before) return;
  clock_.reset();
  try {
    if (wanted != stub::Curfew::none) clock_.emplace(shared_, settings_, wanted, skipped_calls_);
  } catch (const std::system_error&) {
    return;  // At a limit on tasks, everything is counted.
  }
}

}  // namespace heapspy
