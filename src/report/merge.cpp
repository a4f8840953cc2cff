#include "report/merge.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/findings.h"

namespace heapspy {
namespace {

void add_watch(Report::Watch& total, const Report::Watch& part) {
  total.seconds = std::max(total.seconds, part.seconds);
  total.exact = total.exact && part.exact;
  total.samples += part.samples;
  total.dropped_events += part.dropped_events;
  total.overhead = std::max(total.overhead, part.overhead);
  total.sampling_overhead = std::max(total.sampling_overhead, part.sampling_overhead);
  total.longest_pause_ms = std::max(total.longest_pause_ms, part.longest_pause_ms);
  total.smallest_leak_bytes_per_second =
      std::max(total.smallest_leak_bytes_per_second, part.smallest_leak_bytes_per_second);
}

}  // namespace

Report combine_processes(std::vector<Report> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  Report whole;
  whole.watch = parts.front().watch;
  for (Report& part : parts) {
    if (&part != &parts.front()) add_watch(whole.watch, part.watch);
    for (Report::Site& site : part.sites) {
      for (std::uint32_t& frame : site.stack)
        frame += static_cast<std::uint32_t>(whole.frames.size());
    }
    for (const std::string& warning : part.warnings) {
      whole.warnings.push_back(fmt::format("Process {}: {}", part.processes.front().pid, warning));
    }
    std::ranges::move(part.processes, std::back_inserter(whole.processes));
    std::ranges::move(part.sites, std::back_inserter(whole.sites));
    std::ranges::move(part.frames, std::back_inserter(whole.frames));
  }
  rank(whole);
  return whole;
}

}  // namespace heapspy
