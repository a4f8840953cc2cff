#include "target/finisher_removal.h"

#include <algorithm>

#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "target/code_caves.h"
#include "target/stack_check.h"

namespace heapspy {
namespace {

std::vector<CodeCave> find_finishers(const Target& target) {
  std::vector<CodeCave> places = find_finisher_places(target.modules);
  std::erase_if(places, [&](const CodeCave& place) {
    return !Finisher::is_at(target.process, place.range.start);
  });
  return places;
}

void erase_finishers(Target& target, Pause& pause, const Deadline& deadline) {
  const std::vector<CodeCave> finishers = find_finishers(target);
  std::vector<AddressRange> code(finishers.size());
  std::ranges::transform(finishers, code.begin(), &CodeCave::range);
  const auto is_passing_through = [&](const StoppedThread& thread) {
    return any_contains(code, thread.state().pc()) && !is_in_finisher(thread);
  };
  if (!pause.move_on_from(is_passing_through) || will_return_into(target, pause, code)) return;
  const auto last = pause.see_transfers_out(deadline.remaining());
  // Another heapspy may have paused the threads that were let go meanwhile.
  const auto waits_inside = [&](Tid tid) { return any_contains(code, blocking_call_of(tid).pc); };
  if (!last || std::ranges::any_of(list_threads(target.process.pid()), waits_inside)) return;
  for (const CodeCave& finisher : finishers)
    last->erase_code(finisher.range.start, finisher.original_bytes(Finisher::size));
}

void remove_from(Target& target, const Deadline& deadline, std::vector<Notice>& notices) {
  std::string why = "a thread is finishing a write or a receive there, which a pause interrupted";
  try {
    // On a busy machine, a thread that is passing through may get no turn during a pause.
    constexpr int most_pauses = 4;
    for (int pauses = 1;; ++pauses, nap(Seconds(0.02))) {
      target.while_paused([&](Pause& pause) { erase_finishers(target, pause, deadline); });
      if (pauses == most_pauses || deadline.passed() || !has_finishers(target)) break;
    }
  } catch (const TargetError& error) {
    why = error.cause();
  }
  // The verdict comes from looking again.
  if (const std::size_t left = find_finishers(target).size(); left > 0) {
    notices.push_back({.kind = NoticeKind::finisher_left,
                       .cause = why,
                       .bytes = left * Finisher::size,
                       .pids = {raw(target.process.pid())}});
  }
}

}  // namespace

bool has_finishers(const Target& target) {
  return !find_finishers(target).empty();
}

std::vector<Notice> remove_finishers(Target& target, const Deadline& deadline) {
  std::vector<Notice> notices;
  if (has_finishers(target)) {
    remove_from(target, deadline, notices);
    for (const Pid pid : list_live_descendants(target.process.pid(), target.process.start_time())) {
      try {
        Target child(pid);
        // One that is traced has a watcher of its own.
        const bool is_traced =
            TaskStatus::read(leader_of(pid)).value_or(TaskStatus("")).number("TracerPid") != 0;
        if (!is_traced && has_finishers(child)) remove_from(child, deadline, notices);
        std::ranges::move(child.interrupted_calls.take_notices(), std::back_inserter(notices));
      } catch (const TargetError&) {
        continue;  // It has gone, or runs another program.
      }
    }
  }
  std::ranges::move(target.interrupted_calls.take_notices(), std::back_inserter(notices));
  return notices;
}

}  // namespace heapspy
