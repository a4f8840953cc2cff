#include "probe/jump/late_filters.h"

#include <algorithm>

#include "attach/procfs.h"
#include "base/error.h"

namespace heapspy {

LateFilters::LateFilters(Target& target, const InstalledStub& stub)
    : target_(target),
      settings_(stub.region->shared().settings),
      confinement_(stub.region->shared().confinement),
      lacks_clock_(stub.address + offsetof(stub::Region, own.lacks_clock)),
      filters_(count_filters_of_main_thread()) {
  if (!stub.may_wait || target.permission.has_new_filter()) note_unannounced_filter();
  if (!stub.may_wait) judged_ = stub::load(confinement_.begun);
}

std::optional<std::uint64_t> LateFilters::count_filters_of_main_thread() const {
  const Pid pid = target_.process.pid();
  return count_filters(find_live_thread(pid).value_or(leader_of(pid)));
}

// The stub sees a filter coming only if that goes through the C library.
void LateFilters::note_unannounced_filter() {
  stub::add(confinement_.begun, 1);
  stub::add(confinement_.ended, 1);
  stub::store(confinement_.awaits_filter, 0);
}

void LateFilters::check() {
  if (is_stub_silent() && target_.process.read<std::uint8_t>(lacks_clock_).value_or(0) != 0) {
    throw TargetError(
        "the process has turned off the time-stamp counter, as seccomp's strict mode does, and the "
        "stub needs that",
        "use --breakpoints trap");
  }
  if (!next_check_.passed()) return;
  const Stopwatch checking;
  if (const auto filters = count_filters_of_main_thread();
      std::exchange(filters_, filters) < filters)
    note_unannounced_filter();
  const std::uint32_t ended = stub::load(confinement_.ended);
  const std::uint32_t begun = stub::load(confinement_.begun);
  const bool is_due =
      begun != judged_ && begun == ended && stub::load(confinement_.awaits_filter) == 0;
  if (is_due) try_filters(begun);
  // A server may confine each new thread, and must not be paused for every one.
  next_check_ = Deadline(std::max(Seconds(0.02), is_due ? checking.elapsed() * 100 : Seconds()));
}

void LateFilters::try_filters(std::uint32_t change) {
  judged_ = change;
  CallPermission& permission = target_.permission;
  bool may_wait = true;
  bool may_copy = true;
  permission.survey();
  const auto try_out = [&](Pause& pause) {
    const Tid any = pause.threads().front().tid();
    may_wait = !permission.refusal(CallPurpose::waiting, pause.threads(), any);
    may_copy = may_wait && !permission.refusal(CallPurpose::copying_stacks, pause.threads(), any);
  };
  try {
    if (permission.has_filters()) target_.while_paused(try_out);
  } catch (const TargetError&) {
    return;  // The stub works on without the kernel.
  }
  if (!may_copy) stub::store(settings_.own_pid, 0);
  if (may_wait) stub::store(confinement_.tried, change);
}

}  // namespace heapspy
