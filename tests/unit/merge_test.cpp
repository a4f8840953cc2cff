// Reports that are made from reports, by diff and merge.

#include <gtest/gtest.h>

#include <fstream>

#include "analysis/diff.h"
#include "analysis/gate_results.h"
#include "json_text.h"
#include "made_up_report.h"
#include "report/headline.h"
#include "report/json_reader.h"
#include "report/packed.h"
#include "report/phrases.h"
#include "report/summary.h"

namespace heapspy {
namespace {

TEST(Packing, KeepsAllThatTheJsonHas) {
  std::ifstream file(SAMPLE_REPORT);
  Report report = read_json(file, "the sample");
  report.is_migrated = false;
  report.sites.front().dropped = Drop{.file = "a.c", .line = 7, .stack = report.sites.back().stack};
  report.sites.back().growth_bytes_per_second = -0.125;
  const std::string packed = pack(report);
  EXPECT_EQ(to_json(unpack(packed)), to_json(report));
  EXPECT_ANY_THROW(unpack(std::string_view(packed).substr(0, packed.size() / 2)));
}

TEST(Diff, TellsEachChangeAndFailsOnlyOnNewOrWorse) {
  MadeUp older;
  MadeUp newer;
  for (const char* name : {"worse", "same", "better", "fixed", "not run", "seldom run"})
    older.add(Verdict::lost, 1000, {name}).live_blocks = 10;
  for (Report::Site& site : older.sites) site.allocated_blocks = 1000;
  newer.add(Verdict::transient, 1000, {"fixed"}).allocated_blocks = 300;
  newer.add(Verdict::transient, 1000, {"seldom run"}).allocated_blocks = 299;
  newer.add(Verdict::lost, 1500, {"same"});
  newer.add(Verdict::lost, 660, {"better"});
  EXPECT_FALSE(apply_gate({}, compare(older, newer)).fails());
  newer.add(Verdict::lost, 1510, {"worse"});
  newer.add(Verdict::lost, 10, {"new"});
  const Report both = compare(older, newer);
  std::vector<std::pair<std::string, Change>> changes;
  changes.reserve(both.findings.size());
  for (const Report::Finding& finding : both.findings)
    changes.emplace_back(*finding.function, *finding.change);
  EXPECT_EQ(changes, (decltype(changes){{"new", Change::appeared},
                                        {"worse", Change::worse},
                                        {"same", Change::same},
                                        {"better", Change::better}}));
  ASSERT_EQ(both.comparison->fixed.size(), 1U);
  EXPECT_EQ(both.comparison->fixed[0].function, "fixed");
  EXPECT_EQ(both.comparison->live_bytes_before, 6000U);
  EXPECT_EQ(both.comparison->unknown->size(), 2U);
  EXPECT_TRUE(apply_gate({}, both).fails());
  EXPECT_FALSE(apply_gate({.min_bytes = 1511}, both).fails());
}

TEST(Merging, AddsEachFigureUpByItsRule) {
  MadeUp one;
  MadeUp other;
  other.watch = {.seconds = 20, .samples = 5};
  Report::Site& steady = one.add(Verdict::steady, 100, {"copy"});
  steady.live_bytes_high += 30;
  steady.history.emplace();
  steady.oldest_age_seconds = 9;
  Report::Site& lost = other.add(Verdict::lost, 200, {"copy"});
  lost.live_bytes_high += 40;
  lost.lost_bytes = 150;
  lost.oldest_age_seconds = 4;
  const Report whole = merged({one, other, other});
  EXPECT_EQ(std::tie(whole.watch.seconds, whole.watch.samples, whole.watch.exact),
            std::tuple(20, 110U, false));
  ASSERT_EQ(whole.sites.size(), 1U);
  const Report::Site& site = whole.sites[0];
  EXPECT_EQ(site.verdict, Verdict::lost);
  EXPECT_EQ(site.live_bytes, 500U);
  EXPECT_EQ(site.live_bytes_high, 564U);  // The root of 30^2 + 40^2 + 40^2 above it.
  EXPECT_EQ(site.lost_bytes, 300U);
  EXPECT_EQ(site.oldest_age_seconds, 9);
  EXPECT_FALSE(site.history);
  EXPECT_EQ(site.process, 1U);
  EXPECT_EQ(site.leaks_in, (std::vector<std::uint32_t>{1, 2}));
  EXPECT_EQ(whole.findings.at(0).processes, 2U);
}

TEST(Merging, KeepsProcessesWithOnePidApart) {
  MadeUp one;
  MadeUp other;
  MadeUp scan;
  one.add(Verdict::lost, 100, {"copy"});
  other.add(Verdict::lost, 300, {"copy"});
  scan.processes[0].kind = ProcessKind::scanned;
  const Report whole = parsed(to_json(merged({one, other, scan}, Merger::Sites::kept_apart)));
  EXPECT_EQ(diagnosis_text(whole, whole.processes[0]), "Leak: memory is being lost at 10 B/s.");
  EXPECT_EQ(diagnosis_text(whole, whole.processes[1]), "Leak: memory is being lost at 30 B/s.");
  EXPECT_EQ(title_text(whole, whole.processes[2]), " (pid 1), scanned");
  EXPECT_EQ(whole.findings.at(0).processes, 2U);
}

TEST(Merging, KeepsEachProcessesRateAndPutsTheWorstFirst) {
  MadeUp slow(11);
  MadeUp fast(12);
  slow.add(Verdict::lost, 1000 << 10, {"copy"});
  fast.add(Verdict::lost, 3000 << 10, {"copy"});
  slow.processes[0].diagnosis = fast.processes[0].diagnosis = Diagnosis::leak;
  const Report both = parsed(to_json(merged({slow, fast}, Merger::Sites::added_up)));
  const Report whole = merged({both, slow}, Merger::Sites::added_up);
  EXPECT_EQ(diagnosis_text(whole, whole.processes[0]), "Leak: memory is being lost at 100 KiB/s.");
  EXPECT_EQ(diagnosis_text(whole, whole.processes[1]), "Leak: memory is being lost at 300 KiB/s.");
  const ReportSummary summary = summarise(whole);
  EXPECT_EQ(summary.headline.text, "Leak: memory is being lost at 500 KiB/s, in 3 of 3 processes.");
  EXPECT_EQ(summary.tables.at(0).rows.at(0).cells.at(0), "12");
}

TEST(Merging, SaysWhichProcessesGaveANotice) {
  MadeUp one(11);
  MadeUp other(12);
  one.notices = {{NoticeKind::no_samples}};
  other.notices = {{NoticeKind::no_samples}, {.kind = NoticeKind::ended_early, .cause = "why"}};
  const Report whole = parsed(to_json(merged({one, other})));
  EXPECT_EQ(whole.notices,
            (std::vector<Notice>{worded({NoticeKind::no_samples}),
                                 {.kind = NoticeKind::ended_early,
                                  .cause = "why",
                                  .reported_by = {12},
                                  .message = "Process 12: The watch ended early: why."}}));
}

}  // namespace
}  // namespace heapspy
