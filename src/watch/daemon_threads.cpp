#include "watch/daemon_threads.h"

#include <map>
#include <thread>

#include "attach/procfs.h"

namespace heapspy {

void let_daemon_threads_end(Pid pid) {
  // A thread that sleeps this long is not waiting for the lock. If it asks for that later, it ends
  // at once, which is safe.
  constexpr Seconds longer_than_a_wait{0.007};
  constexpr Seconds patience{0.25};  // One that runs only native code may never sleep.
  std::map<Tid, std::optional<std::uint64_t>> sleeps_of;
  for (const Tid tid : list_threads(pid)) {
    if (tid != leader_of(pid)) sleeps_of[tid];
  }
  for (const Stopwatch waiting; waiting.elapsed() < patience;) {
    for (auto each = sleeps_of.begin(); each != sleeps_of.end();) {
      const auto status = TaskStatus::read(each->first);
      const std::uint64_t sleeps = status ? status->sleeps() : 0;
      const bool has_slept = status && !status->is_running() && each->second == sleeps;
      each->second = sleeps;
      each = !status || has_slept ? sleeps_of.erase(each) : std::next(each);
    }
    if (sleeps_of.empty()) return;
    std::this_thread::sleep_for(longer_than_a_wait);
  }
}

}  // namespace heapspy
