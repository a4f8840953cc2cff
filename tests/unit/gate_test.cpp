// The gate's decisions, and the headlines that go with them, on made-up evidence.

#include "analysis/gate.h"

#include <gtest/gtest.h>

#include "analysis/balance.h"
#include "analysis/cost.h"
#include "analysis/diff.h"
#include "analysis/findings.h"
#include "analysis/gate_results.h"
#include "analysis/scan_description.h"
#include "json_text.h"
#include "made_up_report.h"
#include "report/summary.h"

namespace heapspy {
namespace {

constexpr Gate on_lost{.fail_on = Gate::FailOn::lost};
constexpr Gate on_growing{};

// A process with 100 MB in use, whose scan has found these lost.
struct Scanned : MadeUp {
  explicit Scanned(std::uint64_t blocks = 0, std::uint64_t size = 1000, int pid = 1) : MadeUp(pid) {
    process().scan = {
        .lost_bytes = blocks * size, .lost_blocks = blocks, .in_use_bytes = 100'000'000};
    process().memory = {.resident_bytes_end = 100'000'000,
                        .resident = Resident{100'000'000, 0},
                        .growth = Growth{}};
  }

  Process& process() { return processes[0]; }

  Site& lose(std::uint64_t blocks, std::uint64_t size, const std::string& function = "drop") {
    Site& site = add(Verdict::lost, blocks * size, {function});
    site.lost_blocks = site.live_blocks = blocks;
    site.lost_bytes = blocks * size;
    process().scan->lost_blocks += blocks;
    process().scan->lost_bytes += blocks * size;
    return site;
  }

  Scanned& as_run() {
    process().start = ProcessStart::exec;
    process().end = WatchEnd::exited;
    return *this;
  }

  Scanned& as_scan(const std::string& instance) {
    process().kind = ProcessKind::scanned;
    process().command = {"app"};
    if (!instance.empty()) process().instance = instance;
    return *this;
  }

  // As it would be saved, and read back.
  Report judged() {
    diagnose(*this);
    rank(*this);
    return parsed(to_json(*this));
  }
};

int status_of(const Report& report, const Gate& gate = on_lost) {
  const GateOutcome outcome = apply_gate(gate, report);
  return outcome.fails() ? 1 : outcome.is_all_checked() ? 0 : 3;
}

bool headline_has(const Report& report, std::string_view words) {
  return summarise(report).headline.text.find(words) != std::string::npos;
}

TEST(Gate, FailsOnEarlierLossesWhateverElseIsFound) {
  for (const Verdict other : {Verdict::steady, Verdict::growing, Verdict::lost}) {
    for (const std::uint64_t blocks : {300, 20'000}) {
      Scanned watch(blocks);
      other == Verdict::lost ? watch.lose(5000, 8) : watch.add(other, 50'000'000, {"list"});
      const Report report = watch.judged();
      SCOPED_TRACE(summarise(report).headline.text);
      EXPECT_TRUE(fails_without_sites(on_lost, report, report.processes[0]));
      EXPECT_EQ(status_of(report, {.min_rate = 1 << 30}), 1);
      EXPECT_TRUE(headline_has(report, "nothing points to"));
      EXPECT_EQ(status_of(report, {.min_bytes = 60'000'000}), 0);
    }
  }
}

TEST(Gate, ARuleHidesItsOwnSitesLossesAndNoOthers) {
  const auto status = [](std::uint64_t other_blocks, bool is_run) {
    Scanned watch(other_blocks);
    Report::Site& known = watch.lose(1000, 1000);
    known.suppressed = true;
    if (is_run) return status_of(watch.as_run().judged());
    known.older_lost_blocks = 9000;
    known.older_lost_bytes = 9'000'000;
    watch.process().scan->lost_blocks += 9000;
    watch.process().scan->lost_bytes += 9'000'000;
    return status_of(watch.judged());
  };
  EXPECT_EQ(status(0, false), 0);
  EXPECT_EQ(status(2000, false), 1);
  EXPECT_EQ(status(0, true), 0);
  EXPECT_EQ(status(1, true), 1);
}

TEST(Gate, UncheckedBlocksMatterOnlyIfTheyCouldFailIt) {
  const auto status = [](std::uint64_t unchecked, const Gate& gate = on_lost) {
    Scanned watch(0);
    watch.process().scan->unchecked_blocks = unchecked;
    watch.process().scan->unchecked_bytes = 100 * unchecked;
    return status_of(watch.judged(), gate);
  };
  EXPECT_EQ(status(3), 0);
  EXPECT_EQ(status(3000), 3);
  EXPECT_EQ(status(3000, {.fail_on = Gate::FailOn::lost, .min_bytes = 300'001}), 0);
}

TEST(Gate, SamplingErrorIsNoLossWithoutASite) {
  Scanned watch(200);
  Report::Site& known = watch.lose(1000, 1000);
  known.suppressed = true;
  known.live_bytes_high = 1'200'000;
  EXPECT_EQ(status_of(watch.judged()), 0);
}

TEST(Gate, AFindingsOlderBlocksCountTowardsTheMinimum) {
  Scanned watch(9000);
  Report::Site& site = watch.lose(100, 1000);
  site.older_lost_blocks = 9000;
  site.older_lost_bytes = 9'000'000;
  const Report report = watch.judged();
  EXPECT_EQ(status_of(report, {.min_bytes = 9'100'000}), 1);
  EXPECT_EQ(status_of(report, {.min_bytes = 9'100'001}), 0);
}

TEST(Gate, BlocksUnderTheMinimumAgeAreExcusedButOlderOnesAreNot) {
  for (const std::uint64_t older : {0, 5000}) {
    Scanned watch(100 + older);
    watch.watch.min_age_seconds = 60;
    Report::Site& young = watch.add(Verdict::undecided, 100'000, {"young"});
    young.live_blocks = 100;
    young.suspect_bytes = 0;
    EXPECT_EQ(status_of(watch.judged()), older > 0 ? 1 : 0);
  }
}

TEST(Gate, AFamilyNamesLossesOfAProcessThatIsNotItsWorst) {
  Scanned grower(0, 0, 11);
  grower.add(Verdict::growing, 50'000'000, {"list"});
  const Report whole = merged({grower.judged(), Scanned(500, 1000, 12).judged()});
  EXPECT_FALSE(fails_without_sites(on_lost, whole, whole.processes[0]));
  EXPECT_TRUE(fails_without_sites(on_lost, whole, whole.processes[1]));
  EXPECT_TRUE(headline_has(whole, "In 1 of 2 processes, nothing points to 488 KiB"));
}

TEST(Gate, ASmallLossLeadsOnlyUnderRun) {
  const Report scan = Scanned(13, 40).as_scan("").judged();
  EXPECT_EQ(scan.processes[0].diagnosis, Diagnosis::undecided);
  EXPECT_EQ(status_of(scan), 1);
  EXPECT_EQ(Scanned(200, 40).as_scan("").judged().processes[0].diagnosis, Diagnosis::leak);
  const Report watch = Scanned(13, 40).judged();
  EXPECT_EQ(watch.processes[0].diagnosis, Diagnosis::steady);
  EXPECT_EQ(status_of(watch), 0);
  const Report run = Scanned(1, 40).as_run().judged();
  EXPECT_EQ(run.processes[0].diagnosis, Diagnosis::leak);
  EXPECT_EQ(status_of(run), 1);
}

TEST(Gate, ASmallLossDuringAWatchLeadsOnlyIfItRecurs) {
  const auto watched = [](double mean_age, std::optional<std::uint64_t> older_blocks) {
    Scanned watch;
    Report::Site& site = watch.lose(5, 40);
    site.oldest_age_seconds = 9;
    site.mean_age_seconds = mean_age;
    site.older_lost_blocks = older_blocks;
    return watch.judged();
  };
  const Report once = watched(9, std::nullopt);
  EXPECT_EQ(once.processes[0].diagnosis, Diagnosis::steady);
  EXPECT_TRUE(headline_has(once, "It lost 200 B in 5 blocks, once."));
  EXPECT_EQ(summarise(once).findings.at(0).amount, "200 B in 5 blocks");
  EXPECT_EQ(watched(5, std::nullopt).processes[0].diagnosis, Diagnosis::leak);
  EXPECT_EQ(watched(9, 3).processes[0].diagnosis, Diagnosis::leak);
}

TEST(Gate, OnlyAScanOfTheEndChecksTheEnd) {
  Scanned stale;
  stale.notices = {{NoticeKind::stale_scan}};
  EXPECT_EQ(status_of(stale.judged()), 3);
  EXPECT_EQ(status_of(stale.judged(), on_growing), 0);
  EXPECT_EQ(status_of(stale.as_run().judged(), on_growing), 3);
  EXPECT_TRUE(headline_has(stale.judged(), "Not checked in full"));
  Scanned so_far;
  so_far.watch.in_progress = true;
  EXPECT_EQ(status_of(so_far.judged()), 3);
  Scanned cut_off;
  cut_off.notices = {{NoticeKind::recording_cut_off}};
  EXPECT_EQ(status_of(cut_off.judged()), 3);
}

TEST(Gate, AProcessThatIsLeftRunningIsTheOneUnchecked) {
  Scanned daemon(0, 0, 11);
  daemon.process().start = ProcessStart::exec;
  daemon.notices = {{NoticeKind::left_running, "daemon"}};
  const Report whole = merged({daemon.judged(), Scanned(0, 0, 12).as_run().judged()});
  EXPECT_TRUE(find_unchecked(on_growing, whole, whole.processes[0]));
  EXPECT_FALSE(find_unchecked(on_growing, whole, whole.processes[1]));
  EXPECT_TRUE(headline_has(whole, "Not checked in full"));
}

TEST(Gate, GrowthThatWasNotWatchedIsNotPassed) {
  Report report = Scanned().judged();
  report.processes[0].diagnosis = Diagnosis::unexplained;
  EXPECT_EQ(status_of(report, on_growing), 3);
  EXPECT_EQ(status_of(report, on_lost), 0);
  Scanned replaced;
  replaced.notices = {{NoticeKind::exec_not_watched}};
  EXPECT_EQ(status_of(replaced.judged(), on_growing), 3);
}

TEST(Gate, AForkedChildMayHaveLostWhatWasNotSampled) {
  const auto is_in_doubt = [](double probability, std::uint64_t lost_size,
                              std::uint64_t blocks = 1) {
    Observations observed({.is_from_start = true, .is_forked = true});
    observed.accept(Seconds(0),
                    Allocated{.address = Address(4096), .size = 100, .probability = probability});
    observed.scan.emplace().lost_groups.push_back({.size = lost_size, .blocks = blocks});
    return find_unsampled_in_fork(observed).has_value();
  };
  EXPECT_TRUE(is_in_doubt(0.5, 104));
  EXPECT_FALSE(is_in_doubt(0.5, 40));
  EXPECT_FALSE(is_in_doubt(1, 104));
  EXPECT_FALSE(is_in_doubt(0.5, 104, 13));
}

TEST(Diagnosis, FreeMemoryAtAnExitIsNoFragmentation) {
  Scanned watch;
  watch.process().memory->resident = {1000, 90'000'000};
  watch.process().memory->growth->allocator_free_bytes = 90'000'000;
  EXPECT_EQ(watch.judged().processes[0].diagnosis, Diagnosis::fragmentation);
  EXPECT_EQ(summarise(watch.as_run().judged()).headline.text, "No leaks.");
}

Report scan_of(const std::string& instance, std::uint64_t lost, std::uint64_t unchecked = 0) {
  Scanned scan(lost, 200);
  scan.process().scan->unchecked_blocks = unchecked;
  scan.process().scan->unchecked_bytes = 200 * unchecked;
  return scan.as_scan(instance).judged();
}

TEST(Diff, AllowsForStalePointersAndNoMore) {
  EXPECT_EQ(status_of(compare(scan_of("a", 1960), scan_of("a", 2000))), 0);
  EXPECT_EQ(status_of(compare(scan_of("a", 2000), scan_of("a", 2100))), 1);
  EXPECT_EQ(status_of(compare(scan_of("a", 0), scan_of("a", 1))), 1);
  Report with_large_block = scan_of("a", 2001);
  with_large_block.processes[0].scan->lost_bytes += 100'000;
  EXPECT_EQ(status_of(compare(scan_of("a", 2000), with_large_block)), 1);
}

TEST(Diff, TakesUncheckedBlocksAsARange) {
  EXPECT_EQ(status_of(compare(scan_of("a", 1800, 200), scan_of("a", 1990, 10))), 0);
  EXPECT_EQ(status_of(compare(scan_of("a", 1990, 10), scan_of("a", 1800, 200))), 0);
  EXPECT_EQ(status_of(compare(scan_of("a", 1800, 200), scan_of("a", 2200, 200))), 1);
  EXPECT_EQ(status_of(compare(scan_of("a", 2000), scan_of("a", 2000, 900))), 3);
  EXPECT_EQ(status_of(compare(scan_of("a", 0, 9000), scan_of("a", 2000))), 3);
}

TEST(Diff, DoesNotTakeAnEqualPidForTheSameProcess) {
  EXPECT_EQ(status_of(compare(scan_of("a", 2000), scan_of("b", 2100))), 0);
  EXPECT_EQ(status_of(compare(scan_of("", 2000), scan_of("", 2100))), 0);
  EXPECT_EQ(status_of(compare(scan_of("a", 2000), scan_of("b", 2300))), 1);
}

TEST(Diff, FailsOnOneMoreLostBlockBetweenRuns) {
  const auto run = [](std::uint64_t blocks, bool has_sites) {
    Scanned report(has_sites ? 0 : blocks, 200);
    if (has_sites) report.lose(blocks, 200);
    return report.as_run().judged();
  };
  for (const bool has_sites : {false, true}) {
    EXPECT_EQ(status_of(compare(run(2000, has_sites), run(2000, has_sites))), 0);
    EXPECT_EQ(status_of(compare(run(2000, has_sites), run(2001, has_sites))), 1);
    EXPECT_EQ(status_of(compare(run(2001, has_sites), run(2000, has_sites))), 0);
  }
}

TEST(Diff, OfRunsGoesByWhatIsLostAndNotByWhatIsHeldOrSampled) {
  const auto run = [](std::uint64_t held_bytes, bool is_sampled) {
    Scanned report(is_sampled ? 0 : 1, 200);
    report.watch.exact = false;
    if (is_sampled) {
      Report::Site& site = report.lose(1, 200);
      site.live_bytes = site.live_bytes_low = site.live_bytes_high += held_bytes;
    }
    return report.as_run().judged();
  };
  EXPECT_EQ(status_of(compare(run(1000, true), run(9000, true))), 0);
  EXPECT_EQ(status_of(compare(run(0, false), run(0, true))), 0);
  EXPECT_EQ(status_of(compare(Scanned().as_run().judged(), run(0, true))), 1);
}

TEST(Diff, FailsWhenHeldBlocksBecomeLost) {
  Scanned held;
  held.add(Verdict::growing, 1'000'000, {"drop"}).lost_bytes = 0;
  Scanned lost;
  lost.lose(1000, 1000);
  EXPECT_EQ(status_of(compare(held.judged(), lost.judged())), 1);
}

TEST(Diff, FailsOnNewLossesFromBeforeAWatch) {
  EXPECT_EQ(status_of(compare(Scanned().judged(), Scanned(20'000).judged())), 1);
  EXPECT_EQ(status_of(compare(Scanned(20'000).judged(), Scanned(20'000).judged())), 0);
}

TEST(Cost, WaitingForHeapspyIsPartOfTheTimeThatWasSlowed) {
  Observations observed({.is_from_start = true});
  observed.watched = Seconds(1);
  observed.processor_time = Seconds(0.1);
  observed.statistics.sampling_time = Seconds(0.6);
  EXPECT_DOUBLE_EQ(overhead_of(observed), 0.6);
  observed.statistics.sampling_time = Seconds(1.9);  // In several threads.
  EXPECT_DOUBLE_EQ(overhead_of(observed), 0.95);
}

TEST(Cost, OfARunIsSharedByItsProcesses) {
  Scanned brief;
  brief.watch = {.seconds = 0.01, .overhead = 0.9, .held_seconds = 0.5};
  Scanned lengthy;
  lengthy.watch = {.seconds = 0.99, .overhead = 0.1, .held_seconds = 0.25};
  EXPECT_DOUBLE_EQ(merged({brief, lengthy}).watch.overhead, 0.9);
  const Report run = merged({brief.as_run(), lengthy.as_run()});
  EXPECT_DOUBLE_EQ(run.watch.overhead, 0.108);
  EXPECT_EQ(run.watch.held_seconds, 0.75);
}

}  // namespace
}  // namespace heapspy
