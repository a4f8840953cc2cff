#include "analysis/report_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/accounting.h"
#include "analysis/answer.h"
#include "analysis/balance.h"
#include "analysis/blind_spots.h"
#include "analysis/cost.h"
#include "analysis/drop_description.h"
#include "analysis/findings.h"
#include "analysis/gathering.h"
#include "analysis/holder_description.h"
#include "analysis/lifetime_description.h"
#include "analysis/peak_description.h"
#include "analysis/python_sites.h"
#include "analysis/rounding.h"
#include "analysis/runtime_heap.h"
#include "analysis/scan_description.h"
#include "analysis/source_lines.h"

namespace heapspy {
namespace {

// About the slowest steady leak that would have been called growing in the most thinly sampled
// code, in bytes a second. 0 if everything was recorded.
double smallest_visible_leak(const Observations& observed) {
  // With this many samples, a steady leak passes the tests of the trend nine times in ten.
  constexpr double samples_needed = 32;
  auto interval = static_cast<double>(observed.config.interval.value_or(0));
  for (const Ledger::Site& site : observed.ledger.sites())
    interval = std::max(interval, site.allocated.interval());
  const double seconds = observed.watched.count();
  return seconds > 0 ? samples_needed * interval / seconds : 0;
}

class ReportBuilder {
 public:
  ReportBuilder(const Observations& observed, const NameSources& names, Detail detail)
      : observed_(observed),
        config_(observed.config),
        names_(names),
        detail_(detail),
        namer_(observed, names, report_.frames) {
    gather();
  }

  Evidence evidence() && { return std::move(evidence_); }

  Report build() && {
    if (observed_.is_only_scanned) {
      describe_runtime_heap(report_, std::nullopt);
      diagnose(report_);
      return std::move(report_);
    }
    answer(evidence_);
    for (std::uint32_t index = 0; index < is_named_.size(); ++index) {
      Report::Site& site = report_.sites[index];
      if (is_named_[index] && (config_.wants_free_stacks || is_leak(site.verdict)))
        add_frees(observed_, index, namer_, site);
    }
    add_drops(observed_, names_, namer_, report_);
    if (detail_ == Detail::every_site) {
      name_likely_sites(report_);
      if (config_.wants_free_stacks) add_errors(observed_, namer_, report_);
      if (config_.wants_stats) report_.processes.front().stats = describe_stats(observed_);
      if (observed_.references) add_references(observed_, config_.min_age, namer_, report_);
    }
    drop_sites(report_,
               [&](std::size_t site) { return site < is_named_.size() && !is_named_[site]; });
    rank(report_);
    add_source_lines(report_, config_, names_.debug_files);
    list_modules();
    note_gaps(observed_, report_);
    note_missing_names(namer_, report_);
    return std::move(report_);
  }

 private:
  void gather() {
    report_.watch.longest_pause_ms = rounded(observed_.longest_pause.count() * 1000, 1000);
    std::ranges::copy_if(observed_.notices, std::back_inserter(report_.notices), is_leftover,
                         &Notice::kind);
    const bool has_leftovers = !report_.notices.empty();
    std::ranges::copy(observed_.recording_notices, std::back_inserter(report_.notices));
    if (!observed_.is_only_scanned) describe_watch();
    add_fates(observed_, namer_, evidence_);
    Report::Process& process = report_.processes.front();
    describe_process(process);
    if (!observed_.is_only_scanned) describe_peak(observed_, evidence_);
    if ((!observed_.end || has_leftovers) && !observed_.is_attached)
      process.restored = !has_leftovers;
    // An exec frees everything.
    const bool needs_scan = observed_.scan
                                ? !has_allocated_nothing(observed_)
                                : !config_.is_followed || observed_.end != ProcessEnd::exec;
    if (needs_scan) add_limits_of_scan(observed_, report_.notices);
    note_children(observed_, report_);
    find_runtime_heap(observed_, namer_, evidence_);
    name_stacks();
    mark_recycled_sites(observed_, report_);
  }

  // The busiest sites are chosen too, because wrappers are recognised by their healthy traffic.
  std::vector<bool> choose_largest() const {
    constexpr std::size_t most = 150;
    std::vector<bool> chosen(observed_.ledger.sites().size());
    const auto choose_by = [&](const auto& size_of) {
      std::vector<std::size_t> order(chosen.size());
      std::iota(order.begin(), order.end(), 0);

      std::ranges::sort(order, std::greater(),
                        [&](std::size_t index) { return size_of(report_.sites[index]); });
      for (const std::size_t index : std::span(order).first(std::min(most, order.size())))
        chosen[index] = true;
    };
    choose_by([](const Report::Site& site) {
      return std::pair(site.lost_bytes > 0U, site.history ? site.history->back()[1] : 0);
    });
    choose_by([](const Report::Site& site) { return site.allocated_bytes; });
    choose_by([](const Report::Site& site) { return site.peak_bytes; });
    return chosen;
  }

  void name_stacks() {
    const auto& sites = observed_.ledger.sites();
    is_named_ = detail_ == Detail::every_site ? std::vector(sites.size(), true) : choose_largest();
    for (std::size_t index = 0; index < sites.size(); ++index) {
      if (!is_named_[index]) continue;
      const StackTree::Stack stack = observed_.stacks.stack(sites[index].stack);
      report_.sites[index].stack_complete = stack.complete;
      report_.sites[index].stack = namer_.name(stack.frames);
    }
  }

  void list_modules() {
    std::set<std::string_view> used;
    for (const Report::Frame& frame : report_.frames) {
      if (frame.module) used.insert(*frame.module);
    }
    report_.modules.emplace();
    for (const KnownModule& module : observed_.modules) {
      if (module.is_loaded && !module.build_id.empty() && used.erase(module.path) != 0)
        report_.modules->push_back({module.path, module.build_id});
    }
  }

  void describe_watch() {
    Report::Watch& watch = report_.watch;
    const std::uint64_t interval = config_.interval.value_or(0);
    watch.seconds = rounded(observed_.watched.count(), 1000);
    watch.breakpoints = config_.uses_traps ? Breakpoints::trap : Breakpoints::jump;
    if (observed_.is_attached) watch.in_progress = true;
    watch.samples = observed_.ledger.samples();
    watch.dropped_events = observed_.missed_events();
    watch.exact = config_.interval == 0U && watch.dropped_events == 0;
    watch.sampling_overhead = rounded(sampling_overhead_of(observed_), 1e6);
    watch.overhead = rounded(overhead_of(observed_), 1e6);
    if (const double floor = rounded(overhead_floor_of(observed_), 1e6); floor > 0)
      watch.overhead_floor = floor;
    if (const double skipped = observed_.statistics.uncounted_share; skipped >= 0.01)
      watch.counted_share = rounded(std::max(1 - skipped, 0.0), 100);
    if (observed_.held > Seconds::zero())
      watch.held_seconds = rounded(observed_.held.count(), 1000);
    watch.seed = config_.seed;
    if (interval != 0) watch.sample_interval = interval;
    if (config_.min_age > Seconds::zero()) watch.min_age_seconds = config_.min_age.count();
    watch.smallest_leak_blocks = fewest_visible_blocks;
    watch.smallest_leak_bytes_per_second = rounded(smallest_visible_leak(observed_), 10);
  }

  Report::Memory describe_memory(const MemoryUsage& first) {
    const Series series = observed_.memory.anonymous.series(observed_.watched);
    Report::Memory memory{.resident_bytes_start = first.resident,
                          .resident_bytes_end = observed_.memory.last.resident,
                          .growth_bytes_per_second = rounded(recent_slope(series), 10),
                          .history = curve_of(series),
                          .earlier_peak_bytes = find_earlier_peak(observed_)};
    memory.copying = describe_copying(observed_);
    if (observed_.split && observed_.split_before)
      memory.growth = {.copied_bytes = static_cast<double>(observed_.copies.bytes)};
    if (observed_.split && observed_.split->proportional > 0 && !observed_.end)
      memory.proportional_bytes = observed_.split->proportional;
    const bool is_scan_fresh = observed_.scanned_at == observed_.watched;
    if (observed_.split)
      memory.resident =
          describe_resident(*observed_.split, is_scan_fresh ? census_of(observed_) : nullptr);
    if (observed_.split_before)
      evidence_.resident_before = describe_resident(
          *observed_.split_before, observed_.heap_before ? &*observed_.heap_before : nullptr);
    if (observed_.limit) {
      memory.limit_bytes = observed_.limit->limit;
      evidence_.room = observed_.limit->room();
    }
    return memory;
  }

  void describe_process(Report::Process& process) {
    process.command = config_.command;
    process.allocator = observed_.allocator;
    process.seconds = report_.watch.seconds;
    if (!config_.instance.empty()) process.instance = config_.instance;
    if (observed_.is_only_scanned) process.kind = ProcessKind::scanned;
    if (config_.is_from_start)
      process.start = config_.is_forked ? ProcessStart::fork : ProcessStart::exec;
    if (observed_.statistics.children > 0) process.children = observed_.statistics.children;
    if (const auto death = observed_.death) {
      const char* const name = sigabbrev_np(death->signal);
      process.death = {
          death->signal,
          name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", death->signal),
          death->in_stub, death->by_oom_killer};
    }
    if (const auto first = observed_.memory.first) process.memory = describe_memory(*first);
    process.scan = describe_scan(observed_, namer_);
    // A program that never allocates has no heap to find.
    if (!process.scan && observed_.scan && has_allocated_nothing(observed_))
      process.scan = {.whole_heap = true, .stopped = observed_.scan->was_stopped};
    if (process.scan && config_.is_forked) {
      process.scan->lost_bytes = process.scan->lost_blocks = 0;
      for (std::size_t index = 0; index < report_.sites.size(); ++index) {
        if (evidence_.owners[evidence_.sites[index].owner].kind != OwnerKind::lost) continue;
        process.scan->lost_bytes += report_.sites[index].lost_bytes.value_or(0);
        process.scan->lost_blocks += report_.sites[index].lost_blocks.value_or(0);
      }
      process.scan->indirectly_lost_bytes.reset();
      process.scan->lost_groups.reset();
      if (const auto doubt = find_unsampled_in_fork(observed_)) report_.notices.push_back(*doubt);
    }
    if (const KnownModule* const module = find_runtime_module(observed_)) {
      process.runtime = module->runtime;
      process.runtime_module = module->path;
    }
  }

  const Observations& observed_;
  const WatchConfig& config_;
  const NameSources& names_;
  Detail detail_;
  Evidence evidence_ = gather_figures(observed_);
  Report& report_ = evidence_.report;
  FrameNamer namer_;
  std::vector<bool> is_named_;  // By the ledger's sites.
};

}  // namespace

Evidence gather_evidence(const Observations& observed, const NameSources& names) {
  return ReportBuilder(observed, names, Detail::every_site).evidence();
}

Report build_report(const Observations& observed, const NameSources& names, Detail detail) {
  return ReportBuilder(observed, names, detail).build();
}

}  // namespace heapspy
