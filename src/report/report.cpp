#include "report/report.h"

namespace heapspy {

double Report::Site::share_in(std::uint32_t index) const {
  if (!leaks_in || leaks_in->size() < 2) return 1;
  const auto place = std::ranges::lower_bound(*leaks_in, index);
  if (place == leaks_in->end() || *place != index) return 0;
  // Older merges kept only the sum.
  if (!leak_rates || leak_rates->size() != leaks_in->size() || resident_growth() <= 0)
    return 1 / static_cast<double>(leaks_in->size());
  return (*leak_rates)[place - leaks_in->begin()] / resident_growth();
}

bool Report::is_finished_run() const {
  if (watch.in_progress || std::ranges::none_of(processes, &Process::is_finished)) return false;
  // If --only has left the program out, the first process may be one that has outlived it.
  const bool has_outlived =
      std::ranges::count(notices, NoticeKind::left_running, &Notice::kind) > 0;
  return std::ranges::all_of(processes, [&](const Process& process) {
    return process.start && (has_outlived || process.pid != processes.front().pid ||
                             process.end != WatchEnd::detached);
  });
}

}  // namespace heapspy
