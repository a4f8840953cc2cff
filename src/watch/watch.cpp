#include "watch/watch.h"

#include <fmt/core.h>

#include <memory>
#include <random>

#include "attach/pause.h"
#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/text.h"
#include "base/units.h"
#include "probe/jump/jump_probe.h"
#include "probe/jump/removal.h"
#include "probe/trap/trap_probe.h"
#include "watch/observations.h"
#include "watch/report_builder.h"
#include "watch/signals.h"

namespace heapspy {
namespace {

constexpr Seconds poll_period{0.02};
constexpr Seconds review_period{0.5};
constexpr Seconds noticeable_absence{0.5};
// With more, the stub's table of sampled blocks would slow every free down.
constexpr std::size_t most_live_samples = 65536;
constexpr std::size_t most_favoured_sites = 16;

class Watch {
 public:
  Watch(const WatchOptions& options, Console& console)
      : options_(options),
        console_(console),
        seen_(options,
              [&console](const std::string& message) {
                if (console.wants_progress()) console.show_progress(message);
                return !finish_is_requested();
              }),
        random_(options.sampling.seed) {}

  Report run(const std::function<void()>& on_attached) {
    attach();
    on_attached();
    std::optional<std::string> failure;
    try {
      observe();
    } catch (const TargetError& error) {
      failure = error.what();
    }
    detach();
    if (failure && !seen_.end)
      seen_.hooks->add_blind_spot("The watch ended early: " + *failure + ".");
    fault_point_in_cleanup("report");
    // Another Ctrl-C now gives up on slow sources of names.
    clear_finish_request();
    console_.restart_progress();
    Report report = build_report(seen_, options_);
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
    seen_.hooks.emplace(target, seen_.debug_files, options_.hooks,
                        traps ? sizeof trap_instruction : jump_length);
    const ProbeContext context{target,       *seen_.hooks, options_.sampling,
                               seen_.stacks, seen_.ledger, clock_};
    seen_.memory.read(target.process, Seconds::zero(), false);
    if (traps) {
      console_.say(trap_warning);
      probe_ = std::make_unique<TrapProbe>(context);
    } else {
      probe_ = std::make_unique<JumpProbe>(context);
    }
    clock_ = Stopwatch();
    console_.say(fmt::format(
        "attached to {} (pid {}), watching {} {}",
        seen_.command.empty() ? "?" : base_name(seen_.command.front()), raw(options_.pid),
        seen_.hooks->allocator(),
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
        probe_->step_aside(suspend_self);
      }
      probe_->pump(std::min(poll_period, duration - clock_.elapsed()));
      bound_ledger();
      if (next_poll.passed()) {
        next_poll = Deadline(poll_period / 2);
        if (seen_.target.process.is_gone()) return;
        seen_.memory.read(seen_.target.process, clock_.elapsed(),
                          options_.breakpoints == Breakpoints::jump);
      }
      if (next_review.passed()) {
        next_review = Deadline(review_period);
        review();
      }
      if (turn.elapsed() > noticeable_absence) seen_.absent += turn.elapsed();
    }
  }

  void bound_ledger() {
    if (options_.sampling.interval || seen_.ledger.live_samples() < thin_at_) return;
    probe_->forget(seen_.ledger.thin(clock_.elapsed(), most_live_samples * 3 / 4, random_));
    thin_at_ = std::max(most_live_samples, seen_.ledger.live_samples() * 5 / 4);
  }

  void review() {
    seen_.target.modules.refresh();
    probe_->favour(seen_.ledger.uncertain_holders(most_favoured_sites));
    if (next_residency_.passed()) {
      const Stopwatch measuring;
      seen_.measure_residency();
      next_residency_ = Deadline(measuring.elapsed() * 100);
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
    seen_.watched = clock_.elapsed();
    try {
      seen_.leftovers = probe_->detach();
    } catch (const TargetError& error) {
      seen_.leftovers.push_back(fmt::format("The detach failed: {}.", error.what()));
    }
    seen_.statistics = probe_->statistics();
    probe_.reset();
    seen_.memory.read(process, seen_.watched, false);
    seen_.measure_residency();
    seen_.end = process.end();
    for (const auto [pid, is_descendant] :
         list_younger_processes(process.pid(), process.start_time())) {
      if (is_descendant && !options_.follow_children && find_live_thread(pid))
        seen_.children.push_back(pid);
    }
    for (const std::string& leftover : seen_.leftovers) console_.say(leftover);
  }

  const WatchOptions& options_;
  Console& console_;
  Observations seen_;
  Stopwatch clock_;
  std::mt19937_64 random_;
  Deadline next_residency_{Seconds::zero()};
  std::size_t thin_at_ = most_live_samples;
  std::unique_ptr<Probe> probe_;
};

}  // namespace

Report watch(const WatchOptions& options, Console& console,
             const std::function<void()>& on_attached) {
  return Watch(options, console).run(on_attached);
}

}  // namespace heapspy
