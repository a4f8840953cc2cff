#include "watch/scanner.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "analysis/answer.h"
#include "analysis/gathering.h"
#include "attach/procfs.h"
#include "base/error.h"
#include "control/signals.h"
#include "holders/holdings.h"
#include "python/frames.h"
#include "watch/daemon_threads.h"
#include "watch/own_memory.h"

namespace heapspy {

Scanner::Job& Scanner::prepare(Probe* probe, bool is_at_exit) {
  job_.reset();
  job_ = std::make_unique<Job>(options_, is_at_exit);
  Job& job = *job_;
  job.probe = probe;
  job.start = observed_.watched;
  live_.target.modules.refresh();
  job.image.emplace(
      live_.target,
      LiveImage::Hooks{
          .check_in = [&job] { job.check_in(); },
          .on_tracer_thread = [&job](const auto& errand) { job.thread.run_on_main(errand); },
          .pause = [this](const auto& work) { hold_still({}, work); },
          .time_to_copy = job.limits.time_to_copy()});
  job.threads.emplace(*job.image->crew, options_, observed_.memory.last.anonymous,
                      &live_.target.process);
  if (options_.hooks.python) job.image->python = find_python(live_.target.modules.loaded());
  return job;
}

void Scanner::hold_still(const BadPlace& is_bad_place, const LiveImage::WhileStopped& work) {
  if (job_->probe != nullptr) {
    job_->probe->hold_still({is_bad_place, work});
  } else {
    live_.target.while_paused([&](Pause& pause) { work(pause.threads()); }, {is_bad_place});
  }
}

void Scanner::keep_first_count() {
  if (ScanResult& result = job_->scanned.value().result; result.is_complete) {
    observed_.first_count = {job_->start + result.walk_time, std::move(result.lost_by_class)};
    first_sizes_ = std::move(job_->sizes);
  }
  job_.reset();
  shed_memory();
}

void Scanner::note_fullest_holders(const ScanResult& result, const Holdings& holdings) {
  for (const auto& [site, holder] : holdings.sites) {
    const SiteFate& fate = result.sites.at(site);
    // An optimiser may leave a local variable without a name.
    const std::string path = holder.path.empty() && fate.held_by
                                 ? root_words(fate.held_by->root, raw(fate.held_by->thread))
                                 : holder.path;
    const auto known = observed_.fullest_holders.find(site);
    if (!path.empty() &&
        (known == observed_.fullest_holders.end() || fate.checked_bytes > known->second.bytes))
      observed_.fullest_holders[site] = {path, fate.checked_bytes, job_->start};
  }
}

void Scanner::keep(ScanResult result, Holdings holdings) {
  note_fullest_holders(result, holdings);
  // What held a list is still worth knowing after it has been freed at exit.
  for (std::uint32_t site = 0; observed_.scan && site < observed_.scan->sites.size(); ++site) {
    if (result.sites[site].checked_bytes > 0) continue;
    result.sites[site].held_by = std::move(observed_.scan->sites[site].held_by);
    result.sites[site].counted_bytes_per_second =
        observed_.scan->sites[site].counted_bytes_per_second;
    holdings.sites.insert(observed_.holdings.sites.extract(site));
  }
  observed_.holdings = std::move(holdings);
  if (drops_ != nullptr) drops_->note_scan(result, job_->start);
  result.lost_of_asked = result.reached_of_asked = {};
  if (live_.hooks) observed_.allocator = live_.hooks->allocator();
  keep_scan(observed_, std::move(result));
  observed_.scanned_at = job_->start;
}

void keep_scan(Observations& observed, ScanResult result) {
  // An allocator that is linked in without symbols is known by its heap alone.
  const bool is_unnamed = observed.allocator == "custom" || observed.allocator == "glibc";
  if (observed.is_only_scanned && is_unnamed && !result.walked_allocators.empty())
    observed.allocator = result.walked_allocators.front();
  result.has_walker = has_heap_walker(observed.allocator);
  result.is_glibc = std::ranges::count(result.walked_allocators, observed.allocator) > 0;
  result.is_complete &= result.is_glibc;
  // Until its first call, an allocator such as musl's has no records by which to find its heap.
  if (result.has_walker && !result.is_glibc && result.refused_allocator.empty() &&
      result.census.in_use_blocks == 0 && !observed.config.is_forked &&
      has_allocated_nothing(observed))
    result.is_glibc = result.is_complete = true;
  observed.scan = std::move(result);
}

void Scanner::attempt(const std::function<bool()>& step) {
  try {
    if (!step()) return;
    if (job_->is_first_count) return keep_first_count();
    if (job_->scanned) keep(std::move(job_->scanned->result), std::move(job_->holdings));
    observed_.scan_obstacle.reset();
    if (options_.scan.questions.is_any_asked()) {
      ended_ = std::move(job_);
      ended_->has_ended = true;
    }
    job_.reset();
  } catch (const ScanAbandoned& reason) {
    give_up(reason.what(), reason.kind);
  } catch (const TargetGone& error) {
    give_up(error.what(), ScanObstacle::process_ended);
  } catch (const std::runtime_error& error) {
    give_up(error.what(), ScanObstacle::other);
  } catch (const std::bad_alloc&) {
    give_up("heapspy ran out of memory", ScanObstacle::low_memory);
  } catch (const std::exception& error) {
    give_up(describe_bug(error), ScanObstacle::other);
  }
  console_.clear_progress();
}

void Scanner::give_up(const std::string& reason, ScanObstacle kind) {
  // Without a first count, the size classes serve, so the report has nothing to say of it.
  const auto job = std::exchange(job_, nullptr);
  if (job && job->is_first_count && kind != ScanObstacle::process_ended) return;
  observed_.scan_obstacle = reason;
  observed_.scan_obstacle_kind = kind;
}

// It needs no roots, and so no pause.
void Scanner::count_heap_before() {
  if (options_.is_from_start() && !options_.is_forked) observed_.heap_before.emplace();
  if (options_.is_from_start() || options_.scan.when == ScanOptions::When::never ||
      !has_heap_walker(observed_.allocator))
    return;
  attempt([this] {
    LiveImage& image = *prepare(nullptr, false).image;
    observed_.heap_before = count_heap(image, [&](const char* /*stage*/, double share) {
      job_->check_in();
      if (console_.wants_progress())
        console_.show_progress(fmt::format("counting the heap, {:.0f}%", 100 * share));
    });
    return true;
  });
  observed_.scan_obstacle.reset();
}

bool Scanner::is_scan_cheap() const {
  // With holders, a scan takes about a microsecond for each block and 5 ms for each megabyte.
  constexpr std::uint64_t most_blocks = 2 << 20;
  constexpr std::uint64_t most_bytes = 256 << 20;
  return observed_.heap_before && !options_.is_from_start() && options_.wants_report &&
         !options_.scan.skips_holders && !observed_.config.has_own_pool &&
         observed_.heap_before->in_use_blocks <= most_blocks &&
         observed_.memory.last.anonymous <= most_bytes;
}

ScanRequest Scanner::make_request() const {
  constexpr std::size_t most_explained = 200;
  const Ledger& ledger = observed_.ledger;
  ScanRequest request{.site_count = ledger.sites().size(),
                      .wants_contents = options_.scan.show_contents,
                      .python_shutdown = python_shutdown_,
                      .has_inherited_blocks = options_.is_forked,
                      .has_own_pool = observed_.config.has_own_pool};
  if (drops_ != nullptr) request.asked_about = drops_->blocks_to_ask_about();
  request.copied_pages = live_.copies.copied_pages();
  const Seconds latest = observed_.watched - options_.min_age;
  ledger.for_each_block([&](Address address, const Block& block) {
    const Ledger::Site& site = ledger.sites()[block.site];
    if (!site.is_mapping && !site.collector &&
        (options_.min_age == Seconds::zero() || block.birth <= latest))
      request.tracked.push_back({address, block.size, block.weight, block.site});
  });
  request.site_stacks.resize(request.site_count);
  for (const TrackedBlock& block : request.tracked) {
    std::vector<Address>& stack = request.site_stacks[block.site];
    if (!stack.empty()) continue;
    constexpr std::size_t most_frames = 5;
    stack = live_.target.modules.calls_of(observed_.stacks, ledger.sites()[block.site].stack,
                                          most_frames);
    for (Address& call : stack) call = call + 1;
  }
  std::multimap<double, std::uint32_t, std::greater<>> holders;
  for (std::uint32_t index = 0; index < ledger.sites().size(); ++index) {
    const Ledger::Site& site = ledger.sites()[index];
    if (site.live.samples > 0) holders.emplace(site.history.recent_floor(), index);
  }
  for (const auto& [importance, site] : holders) {
    if (request.sites_to_explain.size() < most_explained) request.sites_to_explain.push_back(site);
  }
  for (const Filling& filling : observed_.fillings) {
    if (!filling.stack) request.places_to_explain.push_back(filling.range.start);
  }
  return request;
}

void Scanner::scan_stopped(const std::optional<ExitCall>& exiting) {
  Job& job = *job_;
  job.limits.require_time_to_stop(list_threads(observed_.config.pid).size(),
                                  observed_.memory.last.anonymous);
  const BadPlace heap_code = find_heap_code(live_.target.modules.loaded());
  hold_still(heap_code, [&](std::span<StoppedThread> threads) {
    job.limits.note_process_stopped();
    const ExitCall call = exiting.value_or(ExitCall{});
    job.image->read_stopped(threads, heap_code, call.thread_pointer, call.caller);
    job.request = make_request();
    job.scanned = scan_heap(*job.image, job.request, job.progress);
    if (call.stage == ExitStage::python_collects)
      python_shutdown_.note(*job.image, job.scanned->heap);
    if (job.is_for_peak || (exiting && has_anything_to_name())) add_holdings(job);
  });
  job.limits.note_process_resumed();
}

// A test suite has thousands of short processes, and reading each one's types would take longer
// than they do.
bool Scanner::has_anything_to_name() const {
  return is_anything_rising(observed_) || job_->scanned->result.indirectly_lost_bytes > 0;
}

// It opens the process's files anew, since the main thread goes on using its own.
void Scanner::add_holdings(Job& job) const {
  if (options_.scan.skips_holders) return;
  if (!options_.wants_report) {
    job.holdings.notices = {{.kind = NoticeKind::no_holders,
                             .cause = "a watch that only records leaves them out, to save memory",
                             .obstacle = ScanObstacle::disabled}};
    return;
  }
  job.files = std::make_unique<Files>(live_.target.process, options_.debug_search);
  auto& [modules, debug_files] = *job.files;
  debug_files.add_root(live_.target.process.open_root());
  const ProgramFiles program{observed_.config.pid, modules.loaded(), modules, debug_files,
                             options_.scan.type_hints};
  const Heap& heap = job.scanned->heap;
  if (job.is_first_count) {
    job.sizes = count_holders(*job.image, heap, job.request, program, job.progress);
  } else {
    job.holdings = find_holdings(*job.image, heap, job.request, program, job.progress,
                                 job.inquiry.receiver(*job.image, job.progress, true),
                                 first_sizes_ ? &*first_sizes_ : nullptr);
  }
  if (!options_.scan.questions.browses) job.files.reset();
}

// On the side thread. Holders are found while the process runs, whichever way it was scanned.
void Scanner::scan_running(Job& job) const {
  if (!job.scanned) {
    job.image->refresh();
    job.image->pause_and_copy({});
    job.scanned = scan_heap(*job.image, job.request, job.progress);
  }
  if (!job.holdings.has_holders) add_holdings(job);
}

void Scanner::start(Probe* probe, bool is_for_peak) {
  console_.restart_progress();
  attempt([&] {
    Job& job = prepare(probe, false);
    job.is_for_peak = is_for_peak;
    if (is_for_peak) observed_.scanned_for_peak_at = job.start;
    if (options_.scan.stopped) {
      scan_stopped(std::nullopt);
      job.image->is_running = true;
    }
    start_in_background(job);
    return false;
  });
}

void Scanner::start_first_count(Probe* probe) {
  attempt([&] {
    Job& job = prepare(probe, false);
    job.is_first_count = true;
    start_in_background(job);
    return false;
  });
}

void Scanner::start_in_background(Job& job) {
  if (!job.scanned) {
    job.limits.require_time_to_stop(list_threads(observed_.config.pid).size(), 0);
    job.request = make_request();
  }
  // A count accuses no block, so it need not be as sure of what is lost.
  if (job.is_first_count) job.request.patience = Seconds::zero();
  job.request.on_census = [&job](const HeapCensus& census) { job.status.note(census); };
  job.request.freed_since = [&job] {
    std::vector<Address> freed;
    job.thread.run_on_main([&] {
      if (job.probe != nullptr) job.probe->pump(Seconds::zero());
      freed.assign(job.freed.begin(), job.freed.end());
    });
    std::ranges::sort(freed);
    return freed;
  };
  job.thread.start([this, &job] { scan_running(job); });
}

void Scanner::note(const Event& event) {
  if (!job_) return;
  const auto note_free = [this](Address address) {
    if (observed_.ledger.heap_block_at(address)) job_->freed.insert(address);
  };
  if (const auto* const freed = std::get_if<Freed>(&event)) note_free(freed->address);
  if (const auto* const resized = std::get_if<ResizeBegan>(&event)) note_free(resized->address);
  if (const auto* const missed = std::get_if<FreesMissed>(&event)) {
    observed_.ledger.for_each_block([&](Address address, const Block& /*block*/) {
      if (!std::ranges::binary_search(missed->survivors, address)) note_free(address);
    });
  }
}

bool Scanner::goes_on(Seconds patience) {
  if (job_) attempt([&] { return job_->thread.has_ended(patience); });
  if (job_ && !job_->is_first_count) job_->status.show(console_, observed_.memory.last.anonymous);
  return job_ != nullptr;
}

bool Scanner::is_python_finalising() const {
  const auto python = find_python(live_.target.modules.loaded());
  return python && python::is_finalising(*python, live_.target.process);
}

// A thread's frames lie between its stack pointer and its control block.
void Scanner::note_killed_thread(const ExitCall& call) {
  constexpr std::uint64_t deepest = 8 << 20;
  const Address sp = call.caller.sp();
  python_shutdown_.note_dropped_pointers(bytes_of(call.caller));
  if (sp < call.thread_pointer && call.thread_pointer - sp <= deepest) {
    python_shutdown_.note_dropped_pointers(
        live_.target.process.read_bytes(sp, call.thread_pointer - sp));
  }
}

bool Scanner::wants_scan_at(const ExitCall& call) {
  // The frames of the exit handlers, below the first call, hold nothing of the program's.
  if (!first_exit_call_ && call.stage != ExitStage::python_collects) first_exit_call_ = call;
  return call.stage != ExitStage::before_handlers || is_anything_rising(observed_);
}

void Scanner::scan_at_exit(Probe& probe, const ExitCall& call) {
  if (call.stage == ExitStage::python_collects) let_daemon_threads_end(observed_.config.pid);
  const bool is_after_exit = call.stage != ExitStage::python_collects &&
                             first_exit_call_.value().thread_pointer == call.thread_pointer;
  attempt([&] {
    // A process that has not come here by a call is dying of a signal, as after a failed
    // allocation.
    constexpr std::uint64_t worth_holders = 8 << 20;
    prepare(&probe, true).is_for_peak =
        !call.thread_pointer && observed_.memory.most_grown >= worth_holders;
    scan_stopped(is_after_exit ? first_exit_call_ : call);
    return true;
  });
  if (call.stage != ExitStage::last && observed_.scan) keep_counted_rates();
}

// Once the exit handlers have freed a list, the heap's count can no longer correct its samples.
void Scanner::keep_counted_rates() {
  if (observed_.config.interval == 0U && observed_.missed_events() == 0) return;
  Evidence evidence = gather_figures(observed_);
  judge_sites(evidence);
  for (std::size_t index = 0; index < observed_.scan->sites.size(); ++index) {
    const Report::Site& site = evidence.report.sites[index];
    if (site.counted)
      observed_.scan->sites[index].counted_bytes_per_second = site.growth_bytes_per_second;
  }
}

}  // namespace heapspy
