#include "analysis/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/findings.h"
#include "report/json_fields.h"

namespace heapspy {
namespace {

void add_watch(Report::Watch& total, const Report::Watch& part) {
  total.seconds = std::max(total.seconds, part.seconds);
  total.exact = total.exact && part.exact;
  total.in_progress = std::max(total.in_progress, part.in_progress);
  total.samples += part.samples;
  total.dropped_events += part.dropped_events;
  total.overhead = std::max(total.overhead, part.overhead);
  total.sampling_overhead = std::max(total.sampling_overhead, part.sampling_overhead);
  total.longest_pause_ms = std::max(total.longest_pause_ms, part.longest_pause_ms);
  total.smallest_leak_bytes_per_second =
      std::max(total.smallest_leak_bytes_per_second, part.smallest_leak_bytes_per_second);
}

void add_site(Report::Site& total, const Report::Site& part) {
  // Independent errors add up as squares.
  const auto margin = [](std::uint64_t one, std::uint64_t other) {
    return static_cast<std::uint64_t>(std::min(std::hypot(one, other), 0x1p62));
  };
  const auto above = [](std::uint64_t high, std::uint64_t low) {
    return high - std::min(high, low);
  };
  const std::uint64_t below_by = margin(above(total.live_bytes, total.live_bytes_low),
                                        above(part.live_bytes, part.live_bytes_low));
  const std::uint64_t above_by = margin(above(total.live_bytes_high, total.live_bytes),
                                        above(part.live_bytes_high, part.live_bytes));
  total.live_bytes += part.live_bytes;
  total.live_bytes_low = above(total.live_bytes, below_by);
  total.live_bytes_high = total.live_bytes + above_by;
  total.live_blocks += part.live_blocks;
  total.allocated_bytes += part.allocated_bytes;
  total.allocated_blocks += part.allocated_blocks;
  total.growth_bytes_per_second += part.growth_bytes_per_second;
  for (const auto field :
       {&Report::Site::resident_bytes, &Report::Site::samples, &Report::Site::suspect_bytes,
        &Report::Site::unknown_bytes, &Report::Site::lost_bytes,
        &Report::Site::indirectly_lost_bytes, &Report::Site::older_lost_bytes,
        &Report::Site::older_lost_blocks, &Report::Site::pinned_bytes}) {
    if (part.*field) total.*field = (total.*field).value_or(0) + *(part.*field);
  }
  if (part.verdict < total.verdict) total.pid = part.pid;
  total.verdict = std::min(total.verdict, part.verdict);
  total.suppressed = total.suppressed && part.suppressed;
  total.oldest_age_seconds = std::max(total.oldest_age_seconds, part.oldest_age_seconds);
  total.mean_age_seconds.reset();
  total.history.reset();
  if (!total.held_by) total.held_by = part.held_by;
  if (part.freed_at)
    std::ranges::copy(
        *part.freed_at,
        std::back_inserter(total.freed_at ? *total.freed_at : total.freed_at.emplace()));
  if (!part.leaks_in) return;
  if (!total.leaks_in) total.leaks_in.emplace();
  for (const std::uint32_t process : *part.leaks_in) {
    if (total.leaks_in->empty() || total.leaks_in->back() != process)
      total.leaks_in->push_back(process);
  }
}

}  // namespace

void Merger::add(Report part) {
  if (parts_++ == 0) {
    whole_.watch = part.watch;
  } else {
    add_watch(whole_.watch, part.watch);
  }
  std::vector<std::optional<std::uint32_t>> adopted(part.frames.size());
  const Adopt adopt = [&](Report::Stack& stack) {
    for (std::uint32_t& frame : stack) {
      if (!adopted[frame]) {
        adopted[frame] = whole_.frames.size();
        whole_.frames.push_back(part.frames[frame]);
      }
      frame = *adopted[frame];
    }
  };
  add_sites(part, adopt);
  add_lifetimes(part, adopt);
  for (std::string& warning : part.warnings) {
    std::vector<int>& pids = warned_[std::move(warning)];
    if (part.processes.size() == 1) pids.push_back(part.processes.front().pid);
  }
  for (const Report::Module& module : part.modules.value_or(std::vector<Report::Module>()))
    modules_.insert({module.path, module.build_id});
  std::ranges::move(part.processes, std::back_inserter(whole_.processes));
}

void Merger::add_lifetimes(Report& part, const Adopt& adopt) {
  if (part.references) {
    for (Report::Reference& object : *part.references)
      object.group += whole_.reference_groups ? whole_.reference_groups->size() : 0;
  }
  const auto append = [&](auto& from, auto& to) {
    if (!from) return;
    for_each_stack(from, adopt);
    std::ranges::move(*from, std::back_inserter(to ? *to : to.emplace()));
  };
  append(part.errors, whole_.errors);
  append(part.reference_groups, whole_.reference_groups);
  append(part.references, whole_.references);
}

void Merger::add_sites(Report& part, const Adopt& adopt) {
  const std::vector<std::size_t> numbers =
      sites_ == Sites::added_up ? matcher_.match(part) : std::vector<std::size_t>();
  std::map<int, std::uint32_t> process_with;
  for (const Report::Process& process : part.processes)
    process_with.emplace(process.pid, &process - part.processes.data());
  std::map<std::uint32_t, std::uint32_t> structures;

  for (std::size_t index = 0; index < part.sites.size(); ++index) {
    Report::Site& site = part.sites[index];
    site.before.reset();
    if (site.structure)
      site.structure =
          structures_ + structures.try_emplace(*site.structure, structures.size()).first->second;
    if (sites_ == Sites::added_up) {
      if (is_leak(site.verdict) && !site.leaks_in) site.leaks_in = {process_with[site.pid]};
      if (site.leaks_in) {
        for (std::uint32_t& process : *site.leaks_in)
          process += static_cast<std::uint32_t>(whole_.processes.size());
      }
      const auto [place, is_new] = site_of_.try_emplace(numbers[index], whole_.sites.size());
      if (!is_new) {
        for_each_stack(site.freed_at, adopt);
        add_site(whole_.sites[place->second], site);
        continue;
      }
    }
    for_each_stack(site, adopt);
    whole_.sites.push_back(std::move(site));
  }
  structures_ += static_cast<std::uint32_t>(structures.size());
}

Report Merger::finish() && {
  for (const auto& [warning, pids] : warned_) {
    const bool is_general = pids.empty() || pids.size() == whole_.processes.size();
    whole_.warnings.push_back(is_general ? warning
                              : pids.size() == 1
                                  ? fmt::format("Process {}: {}", pids.front(), warning)
                                  : fmt::format("{} processes: {}", pids.size(), warning));
  }
  if (!modules_.empty()) whole_.modules.emplace();
  for (const auto& [path, build_id] : modules_) whole_.modules->push_back({path, build_id});
  rank(whole_);
  return std::move(whole_);
}

}  // namespace heapspy
