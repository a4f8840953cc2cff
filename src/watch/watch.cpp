#include "watch/watch.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "analysis/report_builder.h"
#include "attach/pause.h"
#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/text.h"
#include "base/units.h"
#include "probe/jump/removal.h"
#include "probe/jump/start.h"
#include "probe/trap/trap_probe.h"
#include "watch/own_memory.h"
#include "watch/recorder.h"
#include "watch/scanner.h"
#include "watch/signals.h"
#include "watch/subject.h"

namespace heapspy {
namespace {

constexpr Seconds poll_period{0.02};
constexpr Seconds review_period{0.5};
constexpr Seconds noticeable_absence{0.5};
// With more, the stub's table of sampled blocks would slow every free down.
constexpr std::size_t usual_live_samples = 65536;
constexpr std::size_t most_favoured_sites = 16;

class Watch final : public RunningWatch, public EventSink {
 public:
  Watch(const WatchOptions& options, Console& console, Spectators spectators)
      : options_(options),
        console_(console),
        spectators_(spectators),
        seen_(options,
              [&console](const std::string& message) {
                if (console.wants_progress()) console.show_progress(message);
                return !finish_is_requested();
              }),
        scanner_(seen_, options, console),
        random_(options.sampling.seed) {}

  Report report_so_far(Detail detail) override {
    console_.fall_silent();
    seen_.listener = nullptr;  // This is a forked copy.
    if (detail == Detail::every_site) seen_.known_frames.clear();
    seen_.watched = clock_.elapsed();
    take_stock();
    return build_report(seen_, seen_.name_sources(), detail);
  }

  void remember_names(const Report& report) override {
    remember_frames(report, seen_.known_frames);
  }

  std::string scan() override {
    if (std::exchange(is_scanning_, true)) return "scanning";
    seen_.watched = clock_.elapsed();
    scanner_.start(probe_.get());
    return "scanning";
  }

  void accept(Seconds time, const Event& event) override {
    scanner_.note(event);
    if (!is_ledger_closed_) seen_.accept(time, event);
  }

  Report run() {
    attach();
    for (Spectator* const spectator : spectators_) spectator->begin();
    std::optional<std::string> failure;
    try {
      observe();
    } catch (const TargetError& error) {
      failure = error.what();
    }
    for (Spectator* const spectator : spectators_) spectator->suspend();
    // Another Ctrl-C now gives up on the scan, and on slow sources of names.
    clear_finish_request();
    if (!has_exit_time_) seen_.watched = clock_.elapsed();
    seen_.measure_size(seen_.watched, options_.breakpoints == Breakpoints::jump);
    seen_.measure_residency();
    economise();
    scan_finally();
    detach();
    for (const std::string& leftover : seen_.leftovers) console_.say(leftover);
    if (failure && !seen_.end)
      seen_.hooks->add_blind_spot("The watch ended early: " + *failure + ".");
    for (Spectator* const spectator : spectators_) spectator->end();
    seen_.known_frames.clear();
    fault_point_in_cleanup("report");

    console_.restart_progress();
    const auto unrecorded = recorder_ ? recorder_->finish() : std::nullopt;
    Report report = options_.wants_report ? build_report(seen_, seen_.name_sources())
                                          : Report{.processes = {{.pid = raw(options_.pid)}}};
    if (unrecorded) report.notices.push_back(*unrecorded);
    console_.clear_progress();
    return report;
  }

 private:
  void attach() {
    Target& target = seen_.target;
    check_right_to_trace(target.process);
    const Removal removal = remove_stub(target);
    if (removal.still_patched) throw TargetError(removal.leftovers.front(), "");
    if (!removal.cleaned.empty()) console_.say("removed what an earlier heapspy left behind");

    const bool traps = options_.breakpoints == Breakpoints::trap;
    HookOptions hooks = options_.hooks;
    hooks.exits = options_.is_from_start && options_.scan.when != ScanOptions::When::never;
    seen_.hooks.emplace(target, seen_.debug_files, hooks, traps ? trap_length : jump_length,
                        seen_.script_frames);
    const ProbeContext context{target,
                               *seen_.hooks,
                               options_.sampling,
                               seen_.stack_table,
                               *this,
                               clock_,
                               [this](const ExitCall& call) { on_exit(call); }};
    seen_.allocator = seen_.hooks->allocator();
    // A refusal leaves the process untouched.
    if (!traps) check_stub_fits(target, seen_.hooks->all());
    economise();
    scanner_.count_heap_before();
    economise();
    seen_.measure_size(Seconds::zero(), false);
    if (traps) {
      console_.say(trap_warning);
      probe_ = std::make_unique<TrapProbe>(context);
    } else {
      probe_ = start_jump_probe(context);
    }
    clock_ = Stopwatch();
    seen_.is_attached = true;
    if (options_.recording) recorder_.emplace(seen_, *options_.recording, console_);
    economise();
    console_.say(fmt::format(
        "attached to {} (pid {}), watching {} {}",
        seen_.config.command.empty() ? "?" : base_name(seen_.config.command.front()),
        raw(options_.pid), seen_.hooks->allocator(),
        options_.duration ? "for " + format_duration(*options_.duration) : "until Ctrl-C"));
  }

  void observe() {
    const Seconds duration = options_.duration.value_or(Seconds::max());
    Deadline next_poll(poll_period);
    Deadline next_review(review_period);
    while (!finish_is_requested() && clock_.elapsed() < duration) {
      const Stopwatch turn;
      if (take_suspend_request()) {
        console_.clear_progress();
        probe_->step_aside([this] { suspend_with(spectators_); });
      }
      probe_->pump(std::min(poll_period, duration - clock_.elapsed()));
      if (is_scanning_ && !(is_scanning_ = scanner_.goes_on())) {
        console_.say(seen_.scan_obstacle ? "no scan: " + *seen_.scan_obstacle
                                         : "scanned after " + format_duration(seen_.scanned_at));
      }
      if (!is_scanning_) bound_ledger();
      seen_.hooks->runtimes().catch_up(seen_.target.process, clock_.elapsed(), seen_);
      if (next_poll.passed()) {
        next_poll = Deadline(poll_period / 2);
        if (seen_.target.process.is_gone()) return;
        if (has_exit_time_) continue;
        seen_.measure_size(clock_.elapsed(), options_.breakpoints == Breakpoints::jump);
        for (Spectator* const spectator : spectators_) spectator->take_turn(*this);
      }
      if (next_review.passed()) {
        next_review = Deadline(review_period);
        review();
      }
      if (turn.elapsed() > noticeable_absence) seen_.absent += turn.elapsed();
    }
    // What is measured next has to know of the last events.
    probe_->pump(Seconds::zero());
  }

  // The ledger is closed first. The probe stays, to tell which of its blocks are freed meanwhile.
  void scan_finally() {
    if (scanner_.has_scanned_at_exit()) return;
    if (options_.scan.when == ScanOptions::When::never || seen_.target.process.is_gone()) {
      seen_.measure_memory();
      seen_.scan_obstacle =
          seen_.target.process.is_gone() ? "the process had ended" : "--scan is never";
      return;
    }
    scanner_.start(probe_.get());
    take_stock();
    is_ledger_closed_ = true;
    try {
      while (scanner_.goes_on()) probe_->pump(Seconds(0.001));
    } catch (const TargetError& error) {
      scanner_.give_up(error.what(), ScanObstacle::other);
    }
  }

  void economise() const {
    if (!options_.wants_report) shed_memory();
  }

  void on_exit(const ExitCall& call) {
    if (is_ledger_closed_) return;
    seen_.watched = clock_.elapsed();
    has_exit_time_ = call.is_last;
    seen_.measure_size(seen_.watched, options_.breakpoints == Breakpoints::jump);
    seen_.measure_residency();
    economise();
    scanner_.scan_at_exit(*probe_, call);
  }

  void bound_ledger() {
    if (options_.sampling.interval || seen_.ledger.live_samples() < thin_at_) return;
    const Event plan = seen_.ledger.plan_thinning(most_live_samples_ * 3 / 4, random_);
    seen_.accept(clock_.elapsed(), plan);
    std::vector<Address> dropped;
    for (const auto [address, weight] : std::get<Thinned>(plan).changes) {
      if (weight == 0) dropped.push_back(address);
    }
    probe_->forget(dropped);
    thin_at_ = std::max(most_live_samples_, seen_.ledger.live_samples() * 5 / 4);
  }

  void take_stock() {
    seen_.statistics = probe_->statistics();
    if (!seen_.references) return;
    ObjectsAbandoned abandoned;
    for (const auto& [object, history] : seen_.references->objects()) {
      if (!probe_->still_follows(object)) abandoned.objects.push_back(object);
    }
    std::ranges::sort(abandoned.objects);
    if (!abandoned.objects.empty() || (seen_.references->has_all() && !probe_->has_followed_all()))
      seen_.accept(clock_.elapsed(), abandoned);
  }

  void review() {
    take_stock();
    seen_.target.modules.refresh();
    probe_->favour(seen_.ledger.uncertain_holders(most_favoured_sites));
    if (next_residency_.passed()) {
      const Stopwatch measuring;
      seen_.measure_residency();
      seen_.measure_memory();
      next_residency_ = Deadline(measuring.elapsed() * 100);
    }
    if (recorder_ && !has_exit_time_) {
      seen_.watched = clock_.elapsed();
      recorder_->keep_up();
    }
    if (!console_.wants_progress()) return;
    double live = 0;
    for (const Ledger::Site& site : seen_.ledger.sites()) live += site.live.bytes;
    console_.show_progress(fmt::format(
        "{}: {} live from {}, {}", format_duration(clock_.elapsed()), format_bytes(live),
        format_count(static_cast<double>(seen_.ledger.sites().size()), "site"),
        format_count(static_cast<double>(seen_.ledger.samples()), "sample")));
  }

  void detach() {
    const Process& process = seen_.target.process;
    try {
      seen_.leftovers = probe_->detach();
    } catch (const TargetError& error) {
      seen_.leftovers.push_back(fmt::format("The detach failed: {}.", error.what()));
    }
    if (!is_ledger_closed_) take_stock();
    probe_.reset();
    seen_.is_attached = false;
    seen_.allocator = seen_.hooks->allocator();
    seen_.end = process.end();
    for (const auto [pid, is_descendant] :
         list_younger_processes(process.pid(), process.start_time())) {
      if (is_descendant && !options_.follow_children && find_live_thread(pid))
        seen_.children.push_back(pid);
    }
  }

  const WatchOptions& options_;
  Console& console_;
  Spectators spectators_;
  Subject seen_;
  Scanner scanner_;
  Stopwatch clock_;
  std::mt19937_64 random_;
  Deadline next_residency_{Seconds::zero()};
  std::size_t most_live_samples_ = options_.table_size(usual_live_samples);
  std::size_t thin_at_ = most_live_samples_;
  bool has_exit_time_ = false;
  bool is_scanning_ = false;
  bool is_ledger_closed_ = false;
  std::unique_ptr<Probe> probe_;
  std::optional<Recorder> recorder_;
};

}  // namespace

void suspend_with(Spectators spectators) {
  for (Spectator* const spectator : spectators) spectator->suspend();
  suspend_self();
  for (Spectator* const spectator : spectators) spectator->begin();
}

Report watch(const WatchOptions& options, Console& console, Spectators spectators) {
  return Watch(options, console, spectators).run();
}

Report scan_process(const WatchOptions& options, Console& console) {
  Subject seen(options, [](const std::string& /*message*/) { return !finish_is_requested(); });
  seen.is_only_scanned = true;
  check_right_to_trace(seen.target.process);
  seen.allocator = name_allocator(seen.target, seen.debug_files);
  seen.measure_size(Seconds::zero(), false);
  Scanner scanner(seen, options, console);
  scanner.start(nullptr);
  while (scanner.goes_on(Seconds(0.001))) continue;
  if (seen.scan_obstacle)
    throw TargetError(
        fmt::format("cannot scan process {}: {}", raw(options.pid), *seen.scan_obstacle), "");
  return build_report(seen, seen.name_sources());
}

}  // namespace heapspy
