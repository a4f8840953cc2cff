#include "watch/report_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/units.h"
#include "ledger/assessment.h"
#include "report/findings.h"
#include "watch/frame_namer.h"

namespace heapspy {
namespace {

std::uint64_t whole(double amount) {
  return static_cast<std::uint64_t>(std::clamp(std::round(amount), 0.0, 0x1p63));
}

double rounded(double value, double steps_per_unit) {
  return std::isfinite(value) ? std::round(value * steps_per_unit) / steps_per_unit + 0.0 : 0;
}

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

class ReportBuilder {
 public:
  ReportBuilder(Observations& seen, const WatchOptions& options)
      : seen_(seen),
        options_(options),
        assessments_(assess(seen.ledger, {.now = seen.watched,
                                          .min_age = options.min_age,
                                          .process_growth = seen.memory.bytes_grown()})),
        namer_(seen, report_.frames) {}

  Report build() && {
    describe_watch();
    for (const Assessment& site : assessments_) report_.sites.push_back(describe_site(site));
    rank(report_);
    report_.processes.push_back(describe_process());
    warn_of_gaps();
    warn_of_other_processes();
    warn_of_missing_names();
    return std::move(report_);
  }

 private:
  void describe_watch() {
    Report::Watch& watch = report_.watch;
    const std::uint64_t interval = options_.sampling.interval.value_or(0);
    watch.seconds = rounded(seen_.watched.count(), 1000);
    watch.breakpoints = options_.breakpoints;
    watch.samples = seen_.ledger.samples();
    watch.dropped_events = seen_.statistics.dropped_events;
    watch.exact = options_.is_exact() && watch.dropped_events == 0;
    // Threads that run side by side each lose only their own part.
    const Seconds running = std::max({seen_.watched, seen_.memory.processor_time(), Seconds(1e-3)});
    const auto share = [&](Seconds lost) { return rounded(std::min(1.0, lost / running), 1e6); };
    watch.sampling_overhead = share(seen_.statistics.sampling_time);
    watch.overhead = share(seen_.statistics.sampling_time + seen_.statistics.fast_path_time);
    watch.longest_pause_ms = rounded(seen_.target.longest_pause.count() * 1000, 1000);
    watch.seed = options_.sampling.seed;
    if (interval != 0) watch.sample_interval = interval;
    if (options_.min_age > Seconds::zero()) watch.min_age_seconds = options_.min_age.count();
    watch.smallest_leak_blocks = fewest_visible_blocks;
    watch.smallest_leak_bytes_per_second = rounded(
        smallest_visible_leak(seen_.ledger, seen_.watched, static_cast<double>(interval)), 10);
  }

  Report::Site describe_site(const Assessment& assessment) {
    const Ledger::Site& facts = *assessment.site;
    const StackTable::Stack stack = seen_.stacks.stack(facts.stack);
    Report::Site site;
    site.pid = raw(options_.pid);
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
    site.stack_complete = stack.complete;
    site.stack = namer_.name(stack.frames);
    return site;
  }

  Diagnosis diagnose(const std::optional<Growth>& process_growth) const {
    double leaking = 0;
    double unclear = 0;
    double unclear_bytes = 0;
    bool leaks = false;
    for (const Report::Site& site : report_.sites) {
      leaks |= is_leak(site.verdict);
      if (is_leak(site.verdict)) leaking += site.resident_growth();
      if (site.verdict != Verdict::undecided) continue;
      unclear += std::max(0.0, site.resident_growth());
      // One or two heavy samples that happened to be live at the end are no reason for doubt.
      unclear_bytes += static_cast<double>(site.live_bytes_low) * site.resident_share();
    }
    // Small blocks take up to four times the bytes that were asked for.
    constexpr double explained_share = 0.25;
    const double to_explain =
        process_growth ? process_growth->bytes_per_second * explained_share : 0;
    if (leaking + unclear < to_explain) return Diagnosis::unexplained;
    if (leaks) return Diagnosis::growth;
    constexpr double negligible_bytes = 64 << 10;
    const bool knows_enough = !process_growth && seen_.ledger.samples() > 0 &&
                              seen_.watched >= Seconds(1) && unclear_bytes < negligible_bytes &&
                              seen_.statistics.dropped_events == 0;
    return knows_enough ? Diagnosis::steady : Diagnosis::undecided;
  }

  Report::Process describe_process() const {
    const std::optional<Growth> growth = seen_.memory.growth(seen_.watched);
    Report::Process process;
    process.pid = raw(options_.pid);
    process.command = seen_.command;
    process.allocator = seen_.hooks->allocator();
    process.seconds = report_.watch.seconds;
    process.diagnosis = diagnose(growth);
    if (seen_.end) process.end = *seen_.end == ProcessEnd::exec ? WatchEnd::exec : WatchEnd::exited;
    if (!seen_.end || !seen_.leftovers.empty()) process.restored = seen_.leftovers.empty();
    if (const auto first = seen_.memory.first()) {
      const Series series = seen_.memory.series(seen_.watched);
      process.memory = {.resident_bytes_start = first->resident,
                        .resident_bytes_end = seen_.memory.last().resident,
                        .growth_bytes_per_second =
                            rounded(growth ? growth->bytes_per_second : recent_slope(series), 10),
                        .history = curve_of(series)};
    }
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
    report_.warnings = seen_.leftovers;
    std::ranges::copy(seen_.hooks->blind_spots(), std::back_inserter(report_.warnings));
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
    warn_if(seen_.stacks.shortened() > 0,
            "There were too many different stacks to keep, so later ones have only their innermost "
            "frames.");
    const auto replacing =
        std::ranges::count(assessments_, true, &Assessment::may_replace_older_blocks);
    warn_if(replacing > 0,
            "The process did not grow along with {}, left undecided: new blocks may be replacing "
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
    warn_if(seen_.end == ProcessEnd::exec && !options_.follow_children,
            "The program that it went on to run was not watched. Use --follow-children.");
  }

  Observations& seen_;
  const WatchOptions& options_;
  std::vector<Assessment> assessments_;
  Report report_;
  FrameNamer namer_;
};

}  // namespace

Report build_report(Observations& seen, const WatchOptions& options) {
  return ReportBuilder(seen, options).build();
}

}  // namespace heapspy
