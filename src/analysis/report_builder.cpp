#include "analysis/report_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/accounting.h"
#include "analysis/diagnosis.h"
#include "analysis/findings.h"
#include "analysis/frame_namer.h"
#include "analysis/lifetime_description.h"
#include "analysis/rounding.h"
#include "analysis/scan_description.h"
#include "analysis/source_lines.h"
#include "base/units.h"
#include "ledger/assessment.h"

namespace heapspy {
namespace {

// Only the points at which the curve turns.
Report::Curve curve_of(const Series& series) {
  Report::Curve curve;
  const auto& points = series.points;
  for (std::size_t index = 1; index < points.size(); ++index) {
    const double floor = points[index].floor;
    if (floor != points[index - 1].floor || index == 1 || index + 1 == points.size() ||
        floor != points[index + 1].floor) {
      curve.push_back({rounded((series.period * index).count(), 1000), rounded(floor, 1)});
    }
  }
  return curve;
}

// Of the whole heap, if the allocator is glibc's and all of it was walked.
const HeapCensus* census_of(const Observations& seen) {
  return seen.scan && seen.scan->is_complete && seen.uses_glibc() ? &seen.scan->census : nullptr;
}

std::vector<Assessment> assess_sites(const Observations& seen) {
  std::vector<Reach> reach;
  if (seen.scan) {
    for (const SiteFate& fate : seen.scan->sites)
      reach.push_back({fate.checked_bytes, fate.lost_bytes});
  }
  Criteria criteria{.now = seen.watched,
                    .min_age = seen.terms.min_age,
                    .has_exited = seen.end == ProcessEnd::exited,
                    .reach = reach};
  if (!seen.terms.is_from_start) criteria.process_growth = seen.memory.bytes_grown(seen.watched);
  // A pool of the user's own grows in blocks of other sizes, and so does a 32-bit heap.
  if (seen.heap_before && seen.scanned_at == seen.watched && !seen.terms.has_own_pool &&
      seen.terms.word_bytes == 8) {
    criteria.heap_before = &*seen.heap_before;
    criteria.heap_after = census_of(seen);
  }
  return assess(seen.ledger, criteria);
}

class ReportBuilder {
 public:
  ReportBuilder(const Observations& seen, const NameSources& names)
      : seen_(seen),
        terms_(seen.terms),
        debug_files_(names.debug_files),
        assessments_(assess_sites(seen)),
        namer_(seen, names, report_.frames) {}

  Report build(Detail detail) && {
    const bool is_watch = !seen_.is_only_scanned;
    report_.watch.longest_pause_ms = rounded(seen_.longest_pause.count() * 1000, 1000);
    report_.warnings = seen_.leftovers;
    std::ranges::copy(seen_.recording_warnings, std::back_inserter(report_.warnings));
    if (is_watch) describe_watch();
    for (const Assessment& site : assessments_) report_.sites.push_back(describe_site(site));
    if (seen_.scan) add_fates(*seen_.scan, namer_, report_.sites);
    Report::Process& process = report_.processes.emplace_back(describe_process());
    std::ranges::move(limits_of_scan(seen_), std::back_inserter(report_.warnings));
    if (!is_watch) {
      process.diagnosis = diagnose_scan(process);
      return std::move(report_);
    }
    process.diagnosis =
        diagnose_watch({report_.watch, report_.sites, process, seen_.memory.growth(seen_.watched)});
    if (process.diagnosis == Diagnosis::undecided && !seen_.end)
      process.wait_seconds = time_to_decide();
    name_stacks(detail);
    if (detail == Detail::every_site) {
      if (terms_.wants_free_stacks) add_errors(seen_, namer_, report_);
      if (terms_.wants_stats) process.stats = describe_stats(seen_);
      if (seen_.references) add_references(seen_, terms_.min_age, namer_, report_);
    }
    rank(report_);
    add_source_lines(report_, debug_files_);
    list_modules();
    warn_of_gaps();
    warn_of_other_processes();
    warn_of_missing_names();
    return std::move(report_);
  }

 private:
  // The busiest sites are among the largest, since they show up wrappers.
  std::vector<bool> choose_largest() const {
    constexpr std::size_t most = 100;
    std::vector<bool> chosen(report_.sites.size());
    const auto choose_by = [&](const auto& size_of) {
      std::vector<std::size_t> order(chosen.size());
      std::iota(order.begin(), order.end(), 0);

      std::ranges::sort(order, std::greater(),
                        [&](std::size_t index) { return size_of(report_.sites[index]); });
      for (const std::size_t index : std::span(order).first(std::min(most, order.size())))
        chosen[index] = true;
    };
    choose_by(
        [](const Report::Site& site) { return std::pair(is_leak(site.verdict), site.live_bytes); });
    choose_by([](const Report::Site& site) { return site.allocated_bytes; });
    return chosen;
  }

  void name_stacks(Detail detail) {
    const std::vector<bool> wanted =
        detail == Detail::every_site ? std::vector(report_.sites.size(), true) : choose_largest();
    std::size_t index = 0;
    std::erase_if(report_.sites, [&](Report::Site& site) {
      const StackTree::Stack stack =
          wanted[index] ? seen_.stacks.stack(assessments_[index].site->stack) : StackTree::Stack();
      site.stack_complete = stack.complete;
      site.stack = namer_.name(stack.frames);
      if (terms_.wants_free_stacks && wanted[index])
        site.freed_at = describe_frees(*seen_.lifetimes, static_cast<std::uint32_t>(index), namer_);
      return !wanted[index++];
    });
  }

  void list_modules() {
    std::set<std::string_view> used;
    for (const Report::Frame& frame : report_.frames) {
      if (frame.module) used.insert(*frame.module);
    }
    report_.modules.emplace();
    for (const KnownModule& module : seen_.modules) {
      if (module.is_loaded && !module.build_id.empty() && used.erase(module.path) != 0)
        report_.modules->push_back({module.path, module.build_id});
    }
  }

  void describe_watch() {
    Report::Watch& watch = report_.watch;
    const std::uint64_t interval = terms_.interval.value_or(0);
    watch.seconds = rounded(seen_.watched.count(), 1000);
    watch.breakpoints = terms_.uses_traps ? Breakpoints::trap : Breakpoints::jump;
    if (seen_.is_attached) watch.in_progress = true;
    watch.samples = seen_.ledger.samples();
    watch.dropped_events = seen_.statistics.dropped_events + seen_.events_in_gaps;
    watch.exact = terms_.interval == 0U && watch.dropped_events == 0;
    // Threads that run side by side each lose only their own part.
    const Seconds running = std::max({seen_.watched, seen_.processor_time, Seconds(1e-3)});
    const auto share = [&](Seconds lost) { return rounded(std::min(1.0, lost / running), 1e6); };
    watch.sampling_overhead = share(seen_.statistics.sampling_time);
    watch.overhead = share(seen_.statistics.sampling_time + seen_.statistics.fast_path_time);
    watch.seed = terms_.seed;
    if (interval != 0) watch.sample_interval = interval;
    if (terms_.min_age > Seconds::zero()) watch.min_age_seconds = terms_.min_age.count();
    watch.smallest_leak_blocks = fewest_visible_blocks;
    watch.smallest_leak_bytes_per_second = rounded(
        smallest_visible_leak(seen_.ledger, seen_.watched, static_cast<double>(interval)), 10);
  }

  Report::Site describe_site(const Assessment& assessment) {
    const Ledger::Site& facts = *assessment.site;
    Report::Site site;
    site.pid = raw(terms_.pid);
    site.verdict = assessment.verdict;
    site.live_bytes = whole(facts.live.bytes);
    site.live_bytes_low = whole(assessment.live_bounds.low);
    site.live_bytes_high = whole(assessment.live_bounds.high);
    site.live_blocks = whole(facts.live.blocks);
    site.allocated_bytes = whole(facts.allocated.bytes);
    site.allocated_blocks = whole(facts.allocated.blocks);
    site.growth_bytes_per_second = rounded(assessment.growth_bytes_per_second, 1000);
    if (facts.is_mapping) {
      const auto share = seen_.resident_shares.find(facts.stack);
      site.resident_bytes =
          whole(facts.live.bytes * (share != seen_.resident_shares.end() ? share->second : 1));
    }
    if (facts.collector) site.garbage_collected = true;
    site.samples = facts.allocated.samples;
    if (report_.watch.min_age_seconds) site.suspect_bytes = whole(assessment.suspect_bytes);
    if (facts.unknown_bytes > 0) site.unknown_bytes = whole(facts.unknown_bytes);
    if (facts.live.samples > 0) {
      site.oldest_age_seconds = rounded(assessment.oldest_age.count(), 1000);
      site.mean_age_seconds = rounded(assessment.mean_age.count(), 1000);
    }
    Report::Curve history = curve_of(facts.history.series(seen_.watched));
    if (std::ranges::any_of(history, [](const auto& point) { return point[1] > 0; })) {
      site.history = std::move(history);
    }
    return site;
  }

  // The largest site that is in doubt sets it.
  double time_to_decide() const {
    const Seconds usual = std::max(4 * seen_.watched, Seconds(10) + 2 * terms_.min_age);
    const auto largest = std::ranges::max_element(assessments_, {}, [](const Assessment& site) {
      return site.verdict == Verdict::undecided ? site.site->live.bytes : 0;
    });
    return std::ceil(
        (largest != assessments_.end() ? largest->time_to_decide.value_or(usual) : usual).count());
  }

  Report::Memory describe_memory(const MemoryUsage& first) const {
    const std::optional<Growth> growth = seen_.memory.growth(seen_.watched);
    const Series series = seen_.memory.anonymous.series(seen_.watched);
    Report::Memory memory{.resident_bytes_start = first.resident,
                          .resident_bytes_end = seen_.memory.last.resident,
                          .growth_bytes_per_second =
                              rounded(growth ? growth->bytes_per_second : recent_slope(series), 10),
                          .history = curve_of(series)};
    if (seen_.split) {
      const MemoryState now{*seen_.split,
                            seen_.scanned_at == seen_.watched ? census_of(seen_) : nullptr};
      memory.resident = describe_resident(now);
      if (seen_.split_before) {
        memory.growth = account_for_growth(
            {*seen_.split_before, seen_.heap_before ? &*seen_.heap_before : nullptr}, now,
            report_.sites);
      }
    }
    if (!seen_.limit) return memory;
    memory.limit_bytes = seen_.limit->limit;
    double leaking = 0;
    for (const Report::Site& site : report_.sites)
      leaking += is_leak(site.verdict) ? site.resident_growth() : 0;
    const double rate = growth ? growth->bytes_per_second : leaking;
    if (rate > 0 && !seen_.end)
      memory.seconds_to_limit = rounded(static_cast<double>(seen_.limit->room()) / rate, 1);
    return memory;
  }

  Report::Process describe_process() {
    Report::Process process{
        .pid = raw(terms_.pid), .command = terms_.command, .allocator = seen_.allocator};
    process.seconds = report_.watch.seconds;
    if (seen_.end) process.end = *seen_.end == ProcessEnd::exec ? WatchEnd::exec : WatchEnd::exited;
    if ((!seen_.end || !seen_.leftovers.empty()) && !seen_.is_attached)
      process.restored = seen_.leftovers.empty();
    if (const auto first = seen_.memory.first) process.memory = describe_memory(*first);
    process.scan = describe_scan(seen_, namer_);
    return process;
  }

  template <typename... Values>
  void warn_if(bool condition, fmt::format_string<Values...> format, Values&&... values) {
    if (condition) report_.warnings.push_back(fmt::format(format, std::forward<Values>(values)...));
  }

  void warn_of_gaps() {
    const auto count = [](auto amount, std::string_view noun) {
      return format_count(static_cast<double>(amount), noun);
    };
    const ProbeStatistics& statistics = seen_.statistics;
    std::ranges::copy(seen_.blind_spots, std::back_inserter(report_.warnings));
    warn_if(seen_.ledger.samples() == 0,
            "No allocation was sampled, so nothing is known about leaks.");
    warn_if(seen_.absent > Seconds::zero(), "heapspy itself was stopped or starved for {}.",
            format_duration(seen_.absent));
    warn_if(statistics.dropped_events > 0,
            "heapspy missed {}, so figures may be too low. A block whose free may have been missed "
            "is not counted as live.",
            count(statistics.dropped_events, "event"));
    warn_if(
        statistics.unread_stacks > 0,
        "The stack is cut short in {}, because the thread could not wait for heapspy to read it.",
        count(statistics.unread_stacks, "sample"));
    warn_if(seen_.has_shortened_stacks,
            "There were too many different stacks to keep, so later ones have only their innermost "
            "frames.");
    const auto uncollected = std::ranges::count(assessments_, true, &Assessment::awaits_collection);
    warn_if(uncollected > 0,
            "The garbage collector has not run often enough to judge {}. Watch for longer, or have "
            "the script collect.",
            count(uncollected, "site"));
    const auto replacing =
        std::ranges::count(assessments_, true, &Assessment::may_replace_older_blocks);
    warn_if(replacing > 0,
            "The heap did not grow along with {}, left undecided: new blocks may be replacing "
            "ones from before the watch.",
            count(replacing, "site"));
  }

  void warn_of_missing_names() {
    std::set<std::string> said;
    for (const Report::Finding& finding : report_.findings) {
      const Report::Site& site = report_.sites[finding.sites.front()];
      const auto advice =
          namer_.missing_names(report_.frames[site.stack[blamed_frame(report_, site)]]);
      if (advice && said.insert(*advice).second) report_.warnings.push_back(*advice);
    }
  }

  void warn_of_other_processes() {
    constexpr std::size_t most_listed = 8;
    std::vector<int> pids;
    for (const Pid pid :
         std::span(seen_.children).first(std::min(most_listed, seen_.children.size()))) {
      pids.push_back(raw(pid));
    }
    warn_if(!pids.empty(),
            "Its children ({}{}) were not watched. Use --follow-children, or --pid for one.",
            fmt::join(pids, ", "), pids.size() < seen_.children.size() ? ", ..." : "");
    warn_if(seen_.end == ProcessEnd::exec && !terms_.follows_children,
            "The program that it went on to run was not watched. Use --follow-children.");
  }

  const Observations& seen_;
  const WatchTerms& terms_;
  const DebugFiles& debug_files_;
  std::vector<Assessment> assessments_;
  Report report_;
  FrameNamer namer_;
};

}  // namespace

Report build_report(const Observations& seen, const NameSources& names, Detail detail) {
  return ReportBuilder(seen, names).build(detail);
}

}  // namespace heapspy
