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
#include "analysis/blind_spots.h"
#include "analysis/cost.h"
#include "analysis/diagnosis.h"
#include "analysis/evidence.h"
#include "analysis/findings.h"
#include "analysis/holder_description.h"
#include "analysis/lifetime_description.h"
#include "analysis/python_sites.h"
#include "analysis/rounding.h"
#include "analysis/runtime_heap.h"
#include "analysis/scan_description.h"
#include "analysis/source_lines.h"
#include "ledger/assessment.h"
#include "report/losses.h"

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

class ReportBuilder {
 public:
  ReportBuilder(const Observations& observed, const NameSources& names)
      : observed_(observed),
        config_(observed.config),
        debug_files_(names.debug_files),
        filling_(find_filling_growth(observed.fillings, observed.ledger, observed.watched)),
        assessments_(assess_sites(observed, filling_)),
        namer_(observed, names, report_.frames) {}

  Report build(Detail detail) && {
    const bool is_watch = !observed_.is_only_scanned;
    report_.watch.longest_pause_ms = rounded(observed_.longest_pause.count() * 1000, 1000);
    for (const std::string& words : observed_.leftovers)
      report_.notices.push_back({.kind = NoticeKind::leftover, .message = words});
    std::ranges::copy_if(observed_.notices, std::back_inserter(report_.notices), is_leftover,
                         &Notice::kind);
    const bool has_leftovers = !report_.notices.empty();
    std::ranges::copy(observed_.recording_notices, std::back_inserter(report_.notices));
    if (is_watch) describe_watch();
    for (const Assessment& site : assessments_) report_.sites.push_back(describe_site(site));
    if (observed_.scan) add_scan_to_sites(*observed_.scan);
    if (config_.is_forked) leave_out_inherited_losses();
    for (const FillingGrowth::Older& older : filling_.older) {
      if (auto site = describe_older(older, observed_, namer_))
        report_.sites.emplace_back(std::move(*site)).history = curve_of(older.touched);
    }
    Report::Process& process = report_.processes.emplace_back(describe_process());
    describe_runtime(process);
    if ((!observed_.end || has_leftovers) && !observed_.is_attached)
      process.restored = !has_leftovers;
    // An exec frees everything.
    const bool needs_scan = observed_.scan
                                ? !has_allocated_nothing(observed_)
                                : !config_.is_followed || observed_.end != ProcessEnd::exec;
    if (needs_scan) add_limits_of_scan(observed_, report_.notices);
    note_children(observed_, report_);
    if (!is_watch) {
      process.diagnosis = diagnose_scan(process);
      return std::move(report_);
    }
    const std::vector<bool> is_named = name_stacks(detail);
    mark_python_sites(observed_, report_);
    leave_out_bookkeeping(report_, process);
    process.diagnosis =
        diagnose_watch(report_, process, observed_.memory.growth(observed_.watched));
    if (process.diagnosis == Diagnosis::undecided && !observed_.end)
      process.wait_seconds = time_to_decide();
    std::size_t next = 0;
    std::erase_if(report_.sites, [&](const Report::Site& site) {
      return !site.older_address && !is_named[next++];
    });
    if (detail == Detail::every_site) {
      name_likely_sites(report_);
      if (config_.wants_free_stacks) add_errors(observed_, namer_, report_);
      if (config_.wants_stats) process.stats = describe_stats(observed_);
      if (observed_.references) add_references(observed_, config_.min_age, namer_, report_);
    }
    rank(report_);
    add_source_lines(report_, config_, debug_files_);
    list_modules();
    note_gaps(observed_, assessments_, report_);
    note_missing_names(namer_, report_);
    return std::move(report_);
  }

 private:
  void add_scan_to_sites(const ScanResult& scan) {
    add_fates(scan, namer_, report_.sites);
    for (std::size_t index = 0; index < scan.sites.size(); ++index) {
      if (report_.sites[index].lost_bytes && !report_.sites[index].counted)
        report_.sites[index].lost_blocks = whole(scan.sites[index].lost_blocks);
    }
    for (const auto& [site, holder] : observed_.holdings.sites) {
      if (site < report_.sites.size()) add_holder(holder, report_.sites[site]);
    }
  }

  // The busiest sites are chosen too, because wrappers are recognised by their healthy traffic.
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

  // Returns which sites it chose.
  std::vector<bool> name_stacks(Detail detail) {
    std::vector<bool> wanted =
        detail == Detail::every_site ? std::vector(report_.sites.size(), true) : choose_largest();
    for (std::size_t index = 0; index < assessments_.size(); ++index) {
      if (!wanted[index]) continue;
      Report::Site& site = report_.sites[index];
      const StackTree::Stack stack = observed_.stacks.stack(assessments_[index].site->stack);
      site.stack_complete = stack.complete;
      site.stack = namer_.name(stack.frames);
      if (config_.wants_free_stacks || is_leak(site.verdict))
        add_frees(observed_, static_cast<std::uint32_t>(index), namer_, site);
    }
    return wanted;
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
    if (observed_.held > Seconds::zero())
      watch.held_seconds = rounded(observed_.held.count(), 1000);
    watch.seed = config_.seed;
    if (interval != 0) watch.sample_interval = interval;
    if (config_.min_age > Seconds::zero()) watch.min_age_seconds = config_.min_age.count();
    watch.smallest_leak_blocks = fewest_visible_blocks;
    watch.smallest_leak_bytes_per_second = rounded(
        smallest_visible_leak(observed_.ledger, observed_.watched, static_cast<double>(interval)),
        10);
  }

  Report::Site describe_site(const Assessment& assessment) {
    const Ledger::Site& facts = *assessment.site;
    Report::Site site;
    site.pid = raw(config_.pid);
    site.process = 0;
    site.verdict = assessment.verdict;
    site.live_bytes = whole(facts.live.bytes);
    site.live_bytes_low = whole(assessment.live_bounds.low);
    site.live_bytes_high = whole(assessment.live_bounds.high);
    site.live_blocks = whole(facts.live.blocks);
    site.allocated_bytes = whole(facts.allocated.bytes);
    site.allocated_blocks = whole(facts.allocated.blocks);
    site.growth_bytes_per_second = rounded(assessment.growth_bytes_per_second, 1000);
    if (const auto counted = assessment.counted_bytes) {
      site.live_bytes = whole(*counted);
      site.live_blocks = whole(*counted * facts.allocated.blocks / facts.allocated.bytes);
      site.counted = true;
    }
    const auto share = observed_.resident_shares.find(facts.stack);
    const bool is_measured = share != observed_.resident_shares.end();
    if (facts.is_mapping || (is_measured && facts.live.samples > 0)) {
      (facts.is_mapping ? site.resident_bytes : site.touched_bytes) =
          whole(static_cast<double>(site.live_bytes) * (is_measured ? share->second : 1));
      site.resident_growth_bytes_per_second = assessment.is_filling
                                                  ? site.growth_bytes_per_second
                                                  : rounded(site.resident_growth(), 1000);
    }
    if (assessment.is_filling) site.filling = true;
    if (assessment.ceiling) site.tends_to_bytes = whole(*assessment.ceiling);
    if (facts.collector) site.garbage_collected = true;
    site.samples = facts.allocated.samples;
    if (report_.watch.min_age_seconds) site.suspect_bytes = whole(assessment.suspect_bytes);
    if (facts.unknown_bytes > 0) site.unknown_bytes = whole(facts.unknown_bytes);
    if (facts.live.samples > 0) {
      site.oldest_age_seconds = rounded(assessment.oldest_age.count(), 1000);
      site.mean_age_seconds = rounded(assessment.mean_age.count(), 1000);
    }
    Report::Curve history = curve_of(facts.history.series(observed_.watched));
    if (std::ranges::any_of(history, [](const auto& point) { return point[1] > 0; })) {
      site.history = std::move(history);
    }
    return site;
  }

  // How long a watch would settle the largest undecided site.
  double time_to_decide() const {
    const Seconds usual = std::max(4 * observed_.watched, Seconds(10) + 2 * config_.min_age);
    const auto largest = std::ranges::max_element(assessments_, {}, [](const Assessment& site) {
      return site.verdict == Verdict::undecided ? site.site->live.bytes : 0;
    });
    return std::ceil(
        (largest != assessments_.end() ? largest->time_to_decide.value_or(usual) : usual).count());
  }

  Report::Memory describe_memory(const MemoryUsage& first) const {
    // Less than this is stacks and free lists being touched for the first time.
    constexpr double noticeable = 1 << 20;
    std::optional<Growth> growth = observed_.memory.growth(observed_.watched);
    if (growth && growth->bytes < noticeable) growth.reset();
    const Series series = observed_.memory.anonymous.series(observed_.watched);
    Report::Memory memory{.resident_bytes_start = first.resident,
                          .resident_bytes_end = observed_.memory.last.resident,
                          .growth_bytes_per_second =
                              rounded(growth ? growth->bytes_per_second : recent_slope(series), 10),
                          .history = curve_of(series)};
    if (observed_.split) {
      const MemoryState now{*observed_.split, observed_.scanned_at == observed_.watched
                                                  ? census_of(observed_)
                                                  : nullptr};
      memory.resident = describe_resident(now);
      if (observed_.split_before) {
        memory.growth = account_for_growth(
            {*observed_.split_before, observed_.heap_before ? &*observed_.heap_before : nullptr},
            now, report_.sites);
      }
    }
    if (!observed_.limit) return memory;
    memory.limit_bytes = observed_.limit->limit;
    double leaking = 0;
    for (const Report::Site& site : report_.sites)
      leaking += is_leak(site.verdict) ? site.resident_growth() : 0;
    const double rate = growth ? growth->bytes_per_second : leaking;
    if (rate > 0 && !observed_.end)
      memory.seconds_to_limit = rounded(static_cast<double>(observed_.limit->room()) / rate, 1);
    return memory;
  }

  Report::Process describe_process() {
    Report::Process process{
        .pid = raw(config_.pid), .command = config_.command, .allocator = observed_.allocator};
    process.seconds = report_.watch.seconds;
    if (!config_.instance.empty()) process.instance = config_.instance;
    if (observed_.end)
      process.end = *observed_.end == ProcessEnd::exec ? WatchEnd::exec : WatchEnd::exited;
    if (observed_.is_only_scanned) process.kind = ProcessKind::scanned;
    if (config_.is_from_start)
      process.start = config_.is_forked ? ProcessStart::fork : ProcessStart::exec;
    if (observed_.statistics.children > 0) process.children = observed_.statistics.children;
    if (const auto death = observed_.death) {
      const char* const name = sigabbrev_np(death->signal);
      process.death = {
          death->signal,
          name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", death->signal),
          death->in_stub};
    }
    if (const auto first = observed_.memory.first) process.memory = describe_memory(*first);
    process.scan = describe_scan(observed_, namer_);
    // A program that never allocates has no heap to find.
    if (!process.scan && observed_.scan && has_allocated_nothing(observed_))
      process.scan = {.whole_heap = true, .stopped = observed_.scan->was_stopped};
    if (process.scan && config_.is_forked) {
      Losses own;
      for (const Report::Site& site : report_.sites) own += losses_of(site);
      process.scan->lost_bytes = own.bytes;
      process.scan->lost_blocks = own.blocks;
      process.scan->indirectly_lost_bytes.reset();
      process.scan->lost_groups.reset();
      if (const auto doubt = find_unsampled_in_fork(observed_)) report_.notices.push_back(*doubt);
    }
    return process;
  }

  void describe_runtime(Report::Process& process) {
    const KnownModule* const module = find_runtime_module(observed_);
    if (module == nullptr) return;
    process.runtime = module->runtime;
    process.runtime_module = module->path;
    RuntimeHeap heap(observed_, namer_, report_.frames);
    for (std::size_t index = 0; index < report_.sites.size(); ++index) {
      heap.claim(report_.sites[index], index < assessments_.size()
                                           ? std::optional(assessments_[index].site->stack)
                                           : std::nullopt);
    }
    process.runtime_heap = heap.describe(process);
  }

  void leave_out_inherited_losses() {
    for (Report::Site& site : report_.sites) {
      site.older_lost_bytes.reset();
      site.older_lost_blocks.reset();
    }
  }

  const Observations& observed_;
  const WatchConfig& config_;
  const DebugFiles& debug_files_;
  FillingGrowth filling_;
  std::vector<Assessment> assessments_;
  Report report_;
  FrameNamer namer_;
};

}  // namespace

Report build_report(const Observations& observed, const NameSources& names, Detail detail) {
  return ReportBuilder(observed, names).build(detail);
}

}  // namespace heapspy
