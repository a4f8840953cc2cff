#include "watch/scanner.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "base/error.h"
#include "ledger/assessment.h"
#include "probe/jump/removal.h"

namespace heapspy {

SnapshotTerms Scanner::usual_terms() const {
  SnapshotTerms terms;
  if (options_.scan.when != ScanOptions::When::always) terms.max_pause = options_.scan.max_pause;
  constexpr std::uint64_t on_a_device = 14 << 20;
  if (terms.max_pause && !options_.wants_report) terms.max_own_memory = on_a_device;
  terms.may_clone = options_.breakpoints == Breakpoints::jump;
  return terms;
}

void Scanner::collect_clone() {
  try {
    std::ranges::move(remove_stub(seen_.target).leftovers, std::back_inserter(seen_.leftovers));
  } catch (const TargetError&) {
    return;  // Another heapspy has attached, and will do it.
  }
}

void Scanner::count_heap_before() {
  const std::vector<MappingUsage> usage = seen_.measure_memory();
  seen_.split_before = seen_.split;
  if (options_.is_from_start) seen_.heap_before.emplace();
  if (options_.is_from_start || options_.scan.when == ScanOptions::When::never ||
      !seen_.uses_glibc())
    return;
  SnapshotTerms terms = usual_terms();
  terms.job_bytes_per_second *= 4;
  const auto count = [this](const Snapshot& snapshot, const ScanProgress& progress) {
    seen_.heap_before = count_heap(snapshot, progress);
  };
  if (run_on_snapshot(seen_.target, usage, terms, console_, count).may_have_cloned) collect_clone();
  // What is left is found again, and reported, at the detach.
  seen_.leftovers.clear();
}

ScanRequest Scanner::make_request() const {
  constexpr std::size_t most_explained = 200;
  const Ledger& ledger = seen_.ledger;
  ScanRequest request{.site_count = ledger.sites().size(),
                      .wants_contents = options_.scan.show_contents};
  request.tracked = [&ledger, latest = seen_.watched - options_.min_age,
                     all = options_.min_age == Seconds::zero()](const auto& visit) {
    ledger.for_each_block([&](Address address, const Block& block) {
      const Ledger::Site& site = ledger.sites()[block.site];
      if (!site.is_mapping && !site.collector && (all || block.birth <= latest))
        visit({address, block.size, block.weight, block.site});
    });
  };
  std::multimap<std::pair<bool, double>, std::uint32_t, std::greater<>> holders;
  std::uint32_t index = 0;
  for (const Assessment& site : assess(ledger, {.now = seen_.watched})) {
    if (site.verdict != Verdict::transient)
      holders.insert({{is_leak(site.verdict), site.site->live.bytes}, index});
    ++index;
  }
  for (const auto& [importance, site] : holders) {
    if (request.sites_to_explain.size() < most_explained) request.sites_to_explain.push_back(site);
  }
  return request;
}

bool Scanner::scan(const SnapshotTerms& terms) {
  console_.restart_progress();
  const auto job = [this](const Snapshot& snapshot, const ScanProgress& progress) {
    was_put_off_ = snapshot.allocator_is_busy && spare_attempts_ > 0;
    if (was_put_off_) return;
    ScanResult result = scan_heap(snapshot, make_request(), progress);
    // What held a list is still worth knowing after it has been freed at exit.
    for (std::size_t site = 0; seen_.scan && site < seen_.scan->sites.size(); ++site) {
      if (result.sites[site].checked_bytes == 0)
        result.sites[site].held_by = std::move(seen_.scan->sites[site].held_by);
    }
    // A static program without symbols is known by its heap alone.
    if (seen_.is_only_scanned && seen_.allocator == "custom" && result.is_complete)
      seen_.allocator = "glibc";
    result.has_walker = seen_.uses_glibc();
    result.is_complete &= result.has_walker;
    seen_.scan = std::move(result);
    seen_.scanned_at = seen_.watched;
  };
  const SnapshotOutcome outcome =
      run_on_snapshot(seen_.target, seen_.measure_memory(), terms, console_, job);
  seen_.scan_obstacle = outcome.obstacle;
  console_.clear_progress();
  return outcome.may_have_cloned;
}

void Scanner::scan_now(Probe& probe) {
  SnapshotTerms terms = usual_terms();
  terms.probe = &probe;
  scan(terms);
}

void Scanner::scan_at_exit(Probe& probe, const ExitCall& call) {
  if (!first_exit_call_) first_exit_call_ = call;
  const auto sites = assess(seen_.ledger, {.now = seen_.watched});
  if (!call.is_last && std::ranges::count(sites, Verdict::growing, &Assessment::verdict) == 0)
    return;
  const bool is_same_thread = first_exit_call_->thread_pointer == call.thread_pointer;
  scan({.max_own_memory = usual_terms().max_own_memory,
        .may_clone = false,
        .exiting = is_same_thread ? first_exit_call_ : call,
        .probe = &probe});
  has_scanned_at_exit_ = call.is_last;
}

void Scanner::scan_finally(Probe* probe, const std::function<void()>& detach) {
  if (has_scanned_at_exit_ || options_.scan.when == ScanOptions::When::never ||
      seen_.target.process.is_gone()) {
    if (!has_scanned_at_exit_) {
      seen_.measure_memory();
      seen_.scan_obstacle =
          seen_.target.process.is_gone() ? "the process had ended" : "--scan is never";
    }
    detach();
    return;
  }
  SnapshotTerms terms = usual_terms();
  terms.probe = probe;
  terms.ends_events = true;
  terms.after_pause = detach;
  // With no ledger to keep in step, another moment is as good as this one.
  spare_attempts_ = probe == nullptr ? 2 : 0;
  do {
    was_put_off_ = false;
    if (!scan(terms)) continue;
    // Whatever the detach had to leave is tried again, and described again.
    seen_.leftovers.clear();
    collect_clone();
  } while (was_put_off_ && spare_attempts_-- > 0);
}

}  // namespace heapspy
