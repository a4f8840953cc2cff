#include "target/target.h"

#include <algorithm>

#include "attach/follower.h"
#include "attach/relatives.h"
#include "attach/tracer_process.h"
#include "base/error.h"
#include "target/code_caves.h"

namespace heapspy {
namespace {

std::vector<Address> starts_of_finisher_places(const LoadedModules& modules) {
  const std::vector<CodeCave> places = find_finisher_places(modules);
  std::vector<Address> starts(places.size());
  std::ranges::transform(places, starts.begin(),
                         [](const CodeCave& place) { return place.range.start; });
  return starts;
}

// A follower traces the threads already. And Yama may let heapspy trace only its own descendants,
// which are not the tracer process's.
bool has_to_trace_itself(const Process& process) {
  const Follower* const follower = process.follower();
  if (follower != nullptr && !follower->has_ended()) return true;
  const std::vector<Pid> lineage = lineage_of(process.pid());
  return std::ranges::find(lineage, heapspy_pid()) != lineage.end();
}

}  // namespace

Target::Target(Pid pid, Follower* follower)
    : process(pid, follower),
      modules(process),
      unwinder(pid, modules),
      permission(pid),
      interrupted_calls(permission, [this] { return starts_of_finisher_places(modules); }) {}

void Target::while_paused(const std::function<void(Pause&)>& work, const PauseOptions& options) {
  const auto hold = [&] {
    constexpr int most_pauses = 12;
    for (int count = 1;; ++count, nap(Seconds(0.01))) {
      Pause pause(process, interrupted_calls, longest_pause, options.meanwhile);
      const auto is_misplaced = [&](const StoppedThread& thread) {
        return options.is_bad_place(thread.state().pc());
      };
      if (!options.is_bad_place || pause.move_on_from(is_misplaced) || count == most_pauses)
        return work(pause);
    }
  };
  outwait_other_tracer(
      [&] { has_to_trace_itself(process) ? hold() : run_in_tracer_process(hold); });
}

std::vector<Address> look_up_finisher_places(Pid pid) {
  try {
    const Process process(pid);
    return starts_of_finisher_places(LoadedModules(process));
  } catch (const TargetError&) {
    return {};
  }
}

}  // namespace heapspy
