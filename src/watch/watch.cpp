#include "watch/watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "analysis/drop_leads.h"
#include "analysis/report_builder.h"
#include "attach/oom_kills.h"
#include "attach/pause.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/text.h"
#include "base/units.h"
#include "control/signals.h"
#include "probe/jump/removal.h"
#include "probe/jump/start.h"
#include "probe/trap/trap_journal.h"
#include "probe/trap/trap_probe.h"
#include "target/finisher_removal.h"
#include "watch/live_process.h"
#include "watch/maintenance.h"
#include "watch/own_memory.h"
#include "watch/recorder.h"
#include "watch/scan_schedule.h"
#include "watch/scanner.h"
#include "watch/size_polls.h"

namespace heapspy {
namespace {

constexpr Seconds review_period{0.5};
constexpr Seconds lead_period{0.25};
constexpr Seconds noticeable_absence{0.5};
// With more, the stub's table of sampled blocks would slow every free down.
constexpr std::size_t usual_live_samples = 65536;
constexpr std::size_t most_favoured_sites = 16;

class Watch final : public WatchSource, public EventSink {
 public:
  Watch(const WatchOptions& options, EventLoop& loop)
      : options_(options),
        loop_(loop),
        live_(options,
              [this](const std::string& message) {
                if (console_.wants_progress()) console_.show_progress(message);
                return !finish_is_requested();
              }),
        random_(options.sampling.seed) {}

  Report run() {
    try {
      attach();
    } catch (const TargetError&) {
      if (follower_ == nullptr && !probe_) tidy_up_after_refusal(live_.target, console_);
      throw;
    }
    try {
      loop_.run(*this);
      // What is measured next has to know of the last events.
      if (!live_.target.process.is_gone()) probe_->pump(Seconds::zero());
    } catch (const TargetError& error) {
      if (!live_.target.process.is_gone())
        observed_.notices.push_back({.kind = NoticeKind::ended_early, .cause = error.what()});
    } catch (const std::logic_error& error) {
      observed_.notices.push_back({.kind = NoticeKind::ended_early, .cause = describe_bug(error)});
    }
    is_left_behind_ = options_.has_outlived_program();
    // Another Ctrl-C now gives up on the scan, and on slow sources of names.
    clear_finish_request();
    if (!has_exited_) measure_at_end();
    if (!has_exited_ && options_.wants_report) live_.pools.look();
    if (!has_exited_) scan_finally();
    detach();
    loop_.end();
    live_.known_frames.clear();
    fault_point_in_cleanup("report");
    note_late_death();

    live_.pools.find_functions();
    console_.restart_progress();
    const std::optional<Notice> unrecorded = recorder_ ? recorder_->finish() : std::nullopt;
    NameSources names = live_.name_sources();
    names.known_frames = options_.known_frames;
    Report report{.processes = {{.pid = raw(options_.pid)}}};
    if (options_.wants_report) report = build_report(live_.up_to_date(), names);
    if (unrecorded) report.notices.push_back(*unrecorded);
    console_.clear_progress();
    return report;
  }

  bool step() override {
    const Seconds left = options_.duration.value_or(Seconds::max()) - clock_.elapsed();
    if (left <= Seconds::zero()) return false;
    probe_->pump(std::min({is_scanning_ ? Scanner::period : polls_.period(),
                           drops_ ? drops_->period() : left, left}));
    if (follower_ != nullptr && !follow()) return false;
    if (drops_) drops_->step();
    if (is_scanning_) follow_scan();
    // A sample that is dropped during a scan could be freed without the scan's knowing.
    if (!is_scanning_) bound_ledger();
    live_.hooks->runtimes().catch_up(live_.target.process, clock_.elapsed(), *this);
    const Seconds turn = std::exchange(turn_, {}).elapsed();
    // A program that heapspy has started waits for it instead.
    if (turn > noticeable_absence && follower_ == nullptr) observed_.absent += turn;
    if (!polls_.is_due()) return true;
    if (live_.target.process.is_gone()) return false;
    if (has_exited_) return true;
    polls_.poll(clock_.elapsed());
    probe_->follow_surge(polls_.surge());
    scan_schedule_.note_size(observed_.memory.last);
    if (next_review_.passed()) review();
    if (drops_ && next_leads_.passed())
      next_leads_ = paced(lead_period, [this] { look_for_leads(); });
    if (!is_scanning_ || scan_schedule_.has_more_urgent_scan()) start_due_scan();
    return true;
  }

  bool can_report() const override { return !has_exited_; }

  // Whoever asks expects to see all that the process has done by then.
  bool gather_for_report() override {
    probe_->pump(Seconds::zero());
    scan_schedule_.note_report();
    return scanner_.park();
  }

  void resume_after_fork() override { scanner_.resume(); }

  Report report_so_far(Detail detail) override {
    live_.listener = nullptr;  // This is a forked copy.
    if (detail == Detail::every_site) live_.known_frames.clear();
    observed_.watched = clock_.elapsed();
    read_probe_status();
    live_.pools.find_functions();
    return build_report(live_.up_to_date(), live_.name_sources(), detail);
  }

  void remember_names(const Report& report) override {
    remember_frames(report, live_.known_frames);
  }

  void scan() override {
    scan_schedule_.ask_for_scan();
    if (!is_scanning_) start_due_scan();
  }

  void step_aside(const std::function<void()>& absence) override { probe_->step_aside(absence); }

  void accept(Seconds time, const Event& event) override {
    if (drops_ && drops_->note(time, event)) return;
    scanner_.note(event);
    if (!is_ledger_closed_) live_.accept(time, event);
  }
  void expect(Address block) const override { observed_.ledger.expect(block); }

 private:
  bool has_stub() const { return options_.breakpoints == Breakpoints::jump; }

  std::string program_name() const {
    const std::vector<std::string>& command = observed_.config.command;
    return std::string(command.empty() ? "?" : base_name(command.front()));
  }

  bool scans_at_exit() const {
    return options_.is_from_start() && options_.scan.when != ScanOptions::When::never;
  }

  // False when the program has gone. A trap probe serves the threads by itself.
  bool follow() {
    if (has_stub()) follower_->serve();
    if (follower_->is_dying()) {
      if (scans_at_exit() && !has_exited_ && !is_scanning_) on_exit({});
      follower_->let_die();
    }
    return !follower_->is_at_exec() && !follower_->exit();
  }

  HookSet& find_hooks(const HookOptions& wanted) {
    try {
      return live_.hooks.emplace(live_.target, live_.debug_files, wanted,
                                 has_stub() ? jump_length : trap_length, observed_.script_frames);
    } catch (const TargetError&) {
      // The cause may be the traps of a heapspy that has attached meanwhile.
      check_right_to_trace(live_.target.process);
      throw;
    }
  }

  void attach() {
    Target& target = live_.target;
    check_right_to_trace(target.process);
    const Removal removal = remove_stub(target);
    if (removal.still_patched) throw TargetError(worded(removal.leftovers.front()).message, "");
    if (!removal.cleaned.empty()) console_.say("removed what an earlier heapspy left behind");
    fault_point("attach.checked");

    HookOptions wanted = options_.hooks;
    wanted.shows_contents = options_.scan.show_contents;
    wanted.exits = scans_at_exit();
    wanted.spawns = options_.follow_children && !options_.is_from_start();
    HookSet& hooks = find_hooks(wanted);
    if (options_.count_field && !options_.is_from_start())
      require_count_field(*options_.count_field);
    SamplingPolicy sampling = options_.sampling;
    sampling.examines_every_free =
        options_.looks_for_drops && scans_at_exit() && sampling.interval == 0U;
    const ProbeContext context{
        target, hooks, sampling, live_.stack_table, *this, clock_, [this](const ExitCall& call) {
          on_exit(call);
        }};
    observed_.allocator = hooks.allocator();
    // A refusal is better before the heap is counted. A program that has yet to run has none.
    if (has_stub() && !options_.is_from_start()) check_stub_fits(target, hooks.all());
    shed_memory_on_device();
    scanner_.count_heap_before();
    if (!options_.is_from_start()) live_.pages.find_untouched_ranges();
    shed_memory_on_device();
    // Counting the heap takes a while, and the parts have to add up to this size.
    live_.measure_memory(Seconds::zero());
    observed_.split_before = observed_.split;
    live_.measure_size(Seconds::zero());
    scan_schedule_.note_limit(observed_.limit, observed_.memory.last);
    oom_kills_.note(target.process);
    if (has_stub()) {
      probe_ = start_jump_probe(context);
    } else {
      console_.say(trap_warning);
      on_crash(CrashDuty::target, TrapJournal::restore_target_after_crash);
      probe_ = std::make_unique<TrapProbe>(context);
    }
    if (options_.looks_for_drops && probe_->focus() != nullptr)
      scanner_.serve(
          &drops_.emplace(context, *probe_, observed_, live_.debug_files, options_.count_field));
    if (follower_ != nullptr) {
      follower_->start(!has_stub());
      observed_.held = since_start_.elapsed();
    }
    clock_ = turn_ = Stopwatch();
    if (scanner_.is_scan_cheap()) scan_schedule_.plan_counts();
    next_review_ = Deadline(review_period);
    observed_.is_attached = true;
    if (options_.recording) recorder_.emplace(live_, *options_.recording, console_);
    shed_memory_on_device();
    console_.say(fmt::format(
        "attached to {} (pid {}), watching {} {}", program_name(), raw(options_.pid),
        hooks.allocator(),
        options_.duration ? "for " + format_duration(*options_.duration) : "until Ctrl-C"));
  }

  // A program that `run` has started may still load the library that has it.
  void require_count_field(const FieldName& name) {
    if (const std::string flaw = CountField(live_.target.modules, live_.debug_files, name).flaw();
        !flaw.empty())
      throw TargetError(fmt::format("cannot follow {}: {}", name.text(), flaw), "");
  }

  void look_for_leads() {
    if (drops_)
      drops_->consider(find_drop_leads(live_.up_to_date(), clock_.elapsed(), Focus::most_calls));
  }

  void start_due_scan() {
    const auto purpose = scan_schedule_.start_if_due(clock_.elapsed());
    if (!purpose) return;
    is_scanning_ = true;
    observed_.watched = clock_.elapsed();
    if (purpose == ScanPurpose::first_count) return scanner_.start_first_count(probe_.get());
    live_.measure_memory(observed_.watched);
    scanner_.start(probe_.get(), purpose == ScanPurpose::high_memory);
  }

  void follow_scan() {
    if (is_scanning_ = scanner_.goes_on(); is_scanning_) return;
    if (scan_schedule_.end_scan(clock_.elapsed()) < ScanPurpose::asked_for) return;
    console_.say(observed_.scan_obstacle
                     ? "no scan: " + *observed_.scan_obstacle
                     : "scanned after " + format_duration(observed_.scanned_at));
  }

  void measure_at_end() {
    if (drops_) drops_->stop();
    observed_.watched = clock_.elapsed();
    live_.pages.measure(observed_.watched);
    live_.measure_memory(observed_.watched);
    live_.measure_size(observed_.watched);
    shed_memory_on_device();
  }

  // The ledger is closed first. The probe stays, to tell which of its blocks are freed meanwhile.
  void scan_finally() {
    if (options_.scan.when == ScanOptions::When::never) {
      scanner_.give_up("--scan is never", ScanObstacle::disabled);
    } else if (live_.target.process.is_gone()) {
      scanner_.give_up("the process had ended", ScanObstacle::process_ended);
    } else {
      scanner_.start(probe_.get());
    }
    if (!scanner_.goes_on()) return;
    read_probe_status();
    is_ledger_closed_ = true;
    try {
      while (scanner_.goes_on()) {
        probe_->pump(Scanner::period);
        if (follower_ != nullptr) follow();
      }
    } catch (const TargetError& error) {
      scanner_.give_up(error.what(), ScanObstacle::other);
    }
  }

  void on_exit(const ExitCall& call) {
    if (is_ledger_closed_) return;
    if (call.stage == ExitStage::python_kills_thread) return scanner_.note_killed_thread(call);
    if (call.stage == ExitStage::python_collects && !scanner_.is_python_finalising()) return;
    has_exited_ = call.stage == ExitStage::last;
    if (!scanner_.wants_scan_at(call)) return;
    measure_at_end();
    // The program stands still meanwhile, and may have exit handlers left to run.
    const Stopwatch scanning;
    scanner_.scan_at_exit(*probe_, call);
    observed_.held += scanning.elapsed();
    clock_.leave_out(scanning);
  }

  void shed_memory_on_device() const {
    if (!options_.wants_report) shed_memory();
  }

  void bound_ledger() {
    if (options_.sampling.interval || observed_.ledger.live_samples() < thin_at_) return;
    const Event plan = observed_.ledger.plan_thinning(most_live_samples_ * 3 / 4, random_);
    live_.accept(clock_.elapsed(), plan);
    std::vector<Address> dropped;
    for (const auto [address, weight] : std::get<Thinned>(plan).changes) {
      if (weight == 0) dropped.push_back(address);
    }
    probe_->forget(dropped);
    thin_at_ = std::max(most_live_samples_, observed_.ledger.live_samples() * 5 / 4);
  }

  void read_probe_status() {
    observed_.statistics = probe_->statistics();
    if (drops_) observed_.statistics.sampling_time += drops_->breakpoint_cost();
    observed_.allocator = live_.hooks->allocator();
    if (!observed_.references) return;
    ObjectsAbandoned abandoned;
    for (const auto& [object, history] : observed_.references->objects()) {
      if (!probe_->still_follows(object)) abandoned.objects.push_back(object);
    }
    std::ranges::sort(abandoned.objects);
    if (!abandoned.objects.empty() ||
        (observed_.references->has_all() && !probe_->has_followed_all()))
      live_.accept(clock_.elapsed(), abandoned);
  }

  void review() {
    next_review_ = Deadline(review_period);
    read_probe_status();
    live_.target.modules.refresh();
    probe_->favour(observed_.ledger.uncertain_holders(most_favoured_sites));
    if (next_split_.passed()) {
      next_split_ = paced({}, [this] { live_.measure_memory(clock_.elapsed()); });
      scan_schedule_.note_limit(observed_.limit, observed_.memory.last);
    }
    oom_kills_.note(live_.target.process);
    if (options_.wants_report) live_.pools.look();
    if (recorder_) {
      observed_.watched = clock_.elapsed();
      recorder_->keep_up();
    }
    if (!console_.wants_progress()) return;
    double live = 0;
    for (const Ledger::Site& site : observed_.ledger.sites()) live += site.live.bytes;
    console_.show_progress(fmt::format("{}: {} live from {}, {}", format_duration(clock_.elapsed()),
                                       format_bytes(live),
                                       format_count(observed_.ledger.sites().size(), "site"),
                                       format_count(observed_.ledger.samples(), "sample")));
  }

  void detach() {
    const Process& process = live_.target.process;
    try {
      std::ranges::move(probe_->detach(), std::back_inserter(observed_.notices));
    } catch (const TargetError& error) {
      observed_.notices.push_back({.kind = NoticeKind::detach_failed, .cause = error.what()});
    }
    if (follower_ != nullptr && process.is_gone()) follower_->await_outcome();
    if (follower_ != nullptr && !follower_->is_at_exec()) follower_->stop();
    if (follower_ != nullptr)
      std::ranges::move(follower_->take_notices(), std::back_inserter(observed_.notices));
    std::ranges::move(remove_finishers(live_.target), std::back_inserter(observed_.notices));
    for (const Notice& notice : observed_.notices) {
      if (is_leftover(notice.kind)) console_.say(worded(notice).message);
    }
    if (!is_ledger_closed_) read_probe_status();
    observed_.death = probe_->death();
    scanner_.serve(nullptr);
    drops_.reset();
    probe_.reset();
    observed_.is_attached = false;
    observed_.allocator = live_.hooks->allocator();
    observed_.end = process.end();
    if (!observed_.end && is_left_behind_)
      observed_.notices.push_back({NoticeKind::left_running, program_name()});
    if (follower_ != nullptr) {
      UnfollowedChildren::Summary children = follower_->take_children_let_go();
      observed_.statistics.children = children.count;
      observed_.children = std::move(children.pids);
      observed_.child_programs = std::move(children.programs);
    } else if (!options_.follow_children) {
      observed_.children = list_live_descendants(process.pid(), process.start_time());
    }
  }

  // If the detach had done harm, that would show at the process's next allocations.
  void note_late_death() {
    if (!observed_.end) nap(Seconds(0.01));
    if (!observed_.death) {
      auto signal = live_.target.process.ending_signal();
      // systemd collects a service before its status can be read, so the count is all there is.
      if (!signal && observed_.end == ProcessEnd::exited && oom_kills_.have_risen() == true)
        signal = SIGKILL;
      if (signal.value_or(0) != 0) observed_.death = Death{*signal};
    }
    if (!observed_.death) return;
    if (observed_.death->signal == SIGKILL)
      observed_.death->by_oom_killer = oom_kills_.have_risen();
    live_.infer_last_size(observed_.watched);
  }

  const Stopwatch since_start_;
  const WatchOptions& options_;
  Follower* follower_ = options_.follower;
  EventLoop& loop_;
  Console& console_ = loop_.console();
  LiveProcess live_;
  Observations& observed_ = live_.observed;
  Scanner scanner_{live_, options_, console_};
  ScanSchedule scan_schedule_{options_};
  Stopwatch turn_;
  SizePolls polls_{live_};
  OomKills oom_kills_;
  Deadline next_review_{review_period};
  Stopwatch clock_;
  std::mt19937_64 random_;
  Deadline next_split_{Seconds::zero()};
  Deadline next_leads_{lead_period};
  std::size_t most_live_samples_ = options_.table_size(usual_live_samples);
  std::size_t thin_at_ = most_live_samples_;
  bool has_exited_ = false;      // It has called _exit, and been scanned there.
  bool is_left_behind_ = false;  // The watch has ended because the run's program has.
  bool is_scanning_ = false;
  bool is_ledger_closed_ = false;
  std::unique_ptr<Probe> probe_;
  std::optional<DropSearch> drops_;
  std::optional<Recorder> recorder_;
};

}  // namespace

Report watch(const WatchOptions& options, EventLoop& loop) {
  return Watch(options, loop).run();
}

}  // namespace heapspy
