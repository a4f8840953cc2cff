#include "report/standings.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "report/losses.h"
#include "report/words.h"

namespace heapspy {
namespace {

bool has_stayed_level(const Report::Process& process) {
  constexpr std::uint64_t noticeable = 512 << 10;
  return !process.runtime_heap &&
         (!process.memory ||
          process.memory->resident_bytes_end < process.memory->resident_bytes_start + noticeable);
}

// In one pass, since a test suite has thousands of processes.
void add_sites(const Report& report, std::vector<Standing>& standings) {
  std::map<int, std::uint32_t> process_with;
  for (const Report::Process& process : report.processes)
    process_with.emplace(process.pid, &process - report.processes.data());
  bool has_shared_site = false;
  for (const Report::Site& site : report.sites) {
    has_shared_site |= !site.process && !report.is_migrated;
    for (const std::uint32_t index :
         site.leaks_in.value_or(std::vector{site.process.value_or(process_with[site.pid])})) {
      if (index >= standings.size()) continue;
      Standing& standing = standings[index];
      standing.is_idle = false;
      if (!is_leak(site.verdict) || site.suppressed) continue;
      const double rate = site.resident_growth() * site.share_in(index);
      standing.leaking_rate += rate;
      if (site.verdict == Verdict::lost) standing.lost_rate += rate;
    }
  }
  // A healthy site that was added up does not say whose it is.
  for (Standing& standing : standings) standing.is_idle &= !has_shared_site;
}

auto gravity(const Standing& standing, bool goes_by_rate) {
  const Report::Process& process = *standing.process;
  const double own_rate = process.memory && process.diagnosis > Diagnosis::growth
                              ? process.memory->growth_bytes_per_second
                              : standing.leaking_rate;
  const bool counts_rate = goes_by_rate && standing.is_troubled();
  const bool is_in_doubt = process.kind == ProcessKind::watched && !standing.is_idle &&
                           process.diagnosis == Diagnosis::undecided;
  return std::tuple(standing.is_troubled(), counts_rate ? std::max(own_rate, 0.0) : 0,
                    standing.is_troubled() ? standing.lost_bytes : 0,
                    standing.has_losses_without_sites, process.runtime_heap.has_value(),
                    is_in_doubt && goes_by_rate, !standing.is_idle, standing.leaking_rate,
                    process.scan ? process.scan->in_use_bytes : 0, standing.resident_bytes());
}

}  // namespace

std::string_view Standing::word() const {
  if (is_idle) return "idle";
  if (process->kind == ProcessKind::scanned && !is_troubled())
    return !process->scan                   ? "not checked"
           : process->scan->lost_blocks > 0 ? "small loss"
                                            : "no leak";
  return word_for(process->diagnosis);
}

std::vector<Standing> worst_first(const Report& report) {
  const std::vector<Losses> losses = losses_by_process(report);
  const bool is_added_up = report.has_added_up_sites();
  const bool is_finished = report.is_finished_run();
  std::vector<Standing> standings;
  standings.reserve(report.processes.size());
  for (const Report::Process& process : report.processes) {
    standings.push_back(
        {.process = &process,
         .lost_bytes = (is_added_up || !is_finished) && process.scan
                           ? process.scan->lost_bytes
                           : losses[standings.size()].bytes,
         .has_losses_without_sites = losses[standings.size()].has_any_without_sites(),
         .is_idle = process.kind == ProcessKind::watched &&
                    process.diagnosis == Diagnosis::undecided && has_stayed_level(process)});
  }
  add_sites(report, standings);
  std::ranges::stable_sort(standings, std::greater(), [&](const Standing& standing) {
    return gravity(standing, !is_finished);
  });
  return standings;
}

}  // namespace heapspy
