#include "report/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

std::string step_for_finding(const Report& report, const Report::Finding& finding) {
  const Report::Site& site = report.sites[finding.sites.front()];
  const std::string place = culprit_text(report, site);
  if (site.resident_bytes) return fmt::format("See why what {} maps is never given back.", place);
  if (finding.verdict == Verdict::lost)
    return fmt::format("Follow what {} allocates to the path that drops it without freeing it.",
                       place);
  if (site.held_by && !site.held_by->empty()) {
    return fmt::format(
        "See what should take entries out of {}, or put a limit on it. If it has one, watch until "
        "it is reached.",
        site.held_by->front());
  }
  return fmt::format(
      "See what should free what {} allocates. If it is a cache, watch until it is full.", place);
}

std::string step_for_process(const Report& report, const Report::Process& process) {
  if (process.diagnosis == Diagnosis::fragmentation) {
    return "Have the program call malloc_trim(0), which gives the holes back; or try "
           "MALLOC_ARENA_MAX=2, or another allocator.";
  }
  if (report.is_only_a_scan()) {
    return fmt::format("Run heapspy --pid {} while it works, to see {}.", process.pid,
                       process.diagnosis == Diagnosis::leak
                           ? "which line loses such blocks"
                           : "whether anything that is held keeps growing");
  }
  if (process.diagnosis == Diagnosis::unexplained) {
    return "The program may have an allocator of its own: name it with --alloc and --free. Or it "
           "may be filling memory that it took before the watch.";
  }
  if (process.diagnosis == Diagnosis::steady)
    return "If it grows only under some load, or very slowly, watch under that load, or for "
           "longer.";
  if (process.end != WatchEnd::detached) return "";
  if (report.sites.empty()) return "Watch while the process is at work.";
  return fmt::format("Watch again with --duration {:.0f}s.", process.wait_seconds.value_or(60));
}

}  // namespace

std::vector<std::string> blind_spots(const Report& report) {
  std::vector<std::string> sentences = report.warnings;
  if (report.is_only_a_scan()) {
    sentences.emplace_back(
        "A scan has no stacks for its blocks, and cannot tell whether what is still held keeps "
        "growing.");
    return sentences;
  }
  std::set<std::string_view> allocators;
  for (const Report::Process& process : report.processes) allocators.insert(process.allocator);
  sentences.push_back(
      fmt::format("Only what was allocated during the watch, through {}, has a stack.",
                  fmt::join(allocators, ", ")));
  const Report::Watch& watch = report.watch;
  if (!watch.smallest_leak_blocks || !watch.smallest_leak_bytes_per_second) return sentences;
  const std::string few = count_text(*watch.smallest_leak_blocks, "block");
  const std::string slow = rate_text(*watch.smallest_leak_bytes_per_second);
  if (*watch.smallest_leak_bytes_per_second == 0) {
    sentences.push_back(fmt::format("Steady growth of fewer than {} would not have shown.", few));
  } else if (watch.sample_interval) {
    sentences.push_back(fmt::format("A steady leak of under {} may not have shown.", slow));
  } else {
    sentences.push_back(
        fmt::format("A steady leak may not have shown if it was under {} on a quiet code path, or "
                    "under {} on the busiest.",
                    few, slow));
  }
  return sentences;
}

std::string next_step(const Report& report) {
  if (report.errors && !report.errors->empty())
    return "Fix the error above first: it can corrupt the heap.";
  if (report.reference_groups && !report.reference_groups->empty())
    return "See what should give back the first reference above. -v shows each object's history.";
  const bool is_fragmentation = report.processes.size() == 1 &&
                                report.processes.front().diagnosis == Diagnosis::fragmentation;
  if (!report.findings.empty() && !is_fragmentation)
    return step_for_finding(report, report.findings.front());
  if (report.processes.empty() || report.comparison) return "";
  const Report::Process& worst =
      *std::ranges::min_element(report.processes, {}, &Report::Process::diagnosis);
  return worst.diagnosis <= Diagnosis::growth && !report.is_only_a_scan()
             ? ""
             : step_for_process(report, worst);
}

}  // namespace heapspy
