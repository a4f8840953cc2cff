// The answer, from made-up sites: blame, wrappers, grouping, diagnosis, diff, merge and notices.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "analysis/answer.h"
#include "analysis/balance.h"
#include "analysis/diff.h"
#include "analysis/findings.h"
#include "analysis/frame_roles.h"
#include "analysis/gate_results.h"
#include "analysis/lines.h"
#include "analysis/merge.h"
#include "base/descriptor.h"
#include "base/ids.h"
#include "made_up_report.h"
#include "report/advice.h"
#include "report/frames.h"
#include "report/headline.h"
#include "report/json_reader.h"
#include "report/json_writer.h"
#include "report/phrases.h"
#include "report/summary.h"

namespace heapspy {
namespace {

// The report that a watch would give, if its sites behaved as their made-up verdicts say. Sites
// with one holder have one owner, and a structure's number is that of the site which makes its
// head.
Report answered(const Report& made_up) {
  Evidence evidence{.report = made_up, .owners = {{}, {OwnerKind::lost}}, .now = Seconds(10)};
  evidence.report.findings.clear();
  std::map<std::string, std::uint32_t> holders;
  for (Report::Site& site : evidence.report.sites) {
    const auto live = static_cast<double>(site.live_bytes);
    const auto made = static_cast<double>(site.allocated_bytes);
    Evidence::Site& facts = evidence.sites.emplace_back(
        Evidence::Site{.head = site.structure,
                       .live = {live, 100, 0, live, live > 0 ? 100U : 0U},
                       .allocated = {made, 100, 0, made, 100},
                       .kept = {Seconds(0.25)}});
    for (int point = 0; point < 40; ++point)
      facts.kept.points.push_back({is_leak(site.verdict) ? live * point / 40 : live});
    site.samples = 100;
    if (site.verdict == Verdict::lost) {
      facts.owner = 1;
      facts.lost_bytes = live;
      site.lost_bytes = site.live_bytes;
      if (site.structure) site.indirectly_lost_bytes = site.live_bytes;
    } else if (site.holder) {
      facts.owner = holders.try_emplace(*site.holder, evidence.owners.size()).first->second;
      evidence.owners.push_back({OwnerKind::holder});
    }
  }
  answer(evidence);
  rank(evidence.report);
  return evidence.report;
}

// Each as "function:sites:live bytes".
Names names_of_findings(const Report& report) {
  Names found;
  for (const Report::Finding& finding : report.findings)
    found.push_back(finding.function.value_or("") + ":" + std::to_string(finding.sites.size()) +
                    ":" + std::to_string(finding.live_bytes));
  return found;
}

Names findings_of(const Report& made_up) {
  return names_of_findings(answered(made_up));
}

TEST(Blame, PassesOverWhatOnlyGetsMemory) {
  MadeUp report;
  const auto line_of = [&](const Report::Site& site) {
    classify_frames(report);
    return blamable_frames(report, site).front();
  };
  EXPECT_EQ(line_of(report.add(Verdict::lost, 8, {"parse"})), 1U);
  EXPECT_EQ(
      line_of(report.add(Verdict::lost, 8,
                         {"libc.so.6/getline", "xmalloc", "std::vector<int>::reserve", "parse"})),
      4U);
  Report::Site& site = report.add(Verdict::lost, 8, {"new_table", "handler"});
  report.frames[site.stack[2]].language = "lua";
  EXPECT_EQ(line_of(site), 1U);
  site.garbage_collected = true;
  EXPECT_EQ(line_of(site), 2U);
}

TEST(Blame, TakesANameForRustsLibraryOnlyInRust) {
  EXPECT_EQ(role_of({.function = "core::parse()", .symbol = "_ZN4core5parseEv", .module = "app"}),
            FrameRole::user);
  EXPECT_EQ(role_of({.function = "alloc::grow", .file = "a.cpp", .line = 1, .module = "app"}),
            FrameRole::user);
  EXPECT_EQ(role_of({.function = "core::fmt::write",
                     .symbol = "_ZN4core3fmt5write17h0123456789abcdefE",
                     .module = "app"}),
            FrameRole::standard);
}

TEST(Blame, KnowsAnAllocatorByAnyWordOfItsName) {
  const auto role = [](const char* name) { return role_of({.function = name, .module = "app"}); };
  EXPECT_EQ(role("web_strndup_ctx"), FrameRole::allocator);
  EXPECT_EQ(role("alloc_host_name"), FrameRole::user);
}

TEST(Wrappers, AreKnownByTheirHealthyCallers) {
  MadeUp report;
  report.add(Verdict::lost, 100, {"make_buffer", "login"});
  EXPECT_EQ(findings_of(report), Names{"make_buffer:1:100"});
  report.add(Verdict::transient, 900, {"make_buffer", "logout"});
  EXPECT_EQ(findings_of(report), Names{"login:1:100"});
}

TEST(Wrappers, HeldBlocksAreHealthyOnlyBesideLostOnes) {
  for (const auto& [verdict, expected] :
       {std::pair(Verdict::lost, "login:1:100"), {Verdict::growing, "make_buffer:1:100"}}) {
    MadeUp report;
    report.add(verdict, 100, {"make_buffer", "login"});
    report.add(Verdict::steady, 900, {"make_buffer", "start"}).holder = "settings";
    EXPECT_EQ(findings_of(report), Names{expected});
  }
}

TEST(Grouping, JoinsOneLineAndRanksLostMemoryTenfold) {
  MadeUp report;
  report.add(Verdict::growing, 1400, {"remember"});
  report.add(Verdict::growing, 1600, {"log"});
  report.add(Verdict::lost, 100, {"copy", "get"});
  report.add(Verdict::lost, 50, {"copy", "put"});
  report.add(Verdict::lost, 9999, {"known"}).suppressed = true;
  EXPECT_EQ(findings_of(report), (Names{"log:1:1600", "copy:2:150", "remember:1:1400"}));
}

TEST(Grouping, NamesALostStructureByItsHead) {
  MadeUp report;
  report.add(Verdict::lost, 100, {"make_node", "insert"});
  report.add(Verdict::lost, 400, {"make_key", "insert"}).structure = 0;
  report.add(Verdict::lost, 30, {"make_note", "insert"});
  EXPECT_EQ(findings_of(report), (Names{"make_node:2:500", "make_note:1:30"}));
}

TEST(Grouping, JoinsWhatOneHolderHoldsAndBlamesTheCallerThatItsLinesShare) {
  MadeUp report;
  report.add(Verdict::growing, 200, {"make_key", "insert"});
  report.add(Verdict::growing, 150, {"make_value", "insert"});
  EXPECT_EQ(findings_of(report), (Names{"make_key:1:200", "make_value:1:150"}));
  for (Report::Site& site : report.sites) site.holder = "Cache<int, long>::head";
  EXPECT_EQ(findings_of(report), Names{"insert:2:350"});
}

TEST(Grouping, LeadsWithTheLineThatFillsTheContainer) {
  MadeUp report;
  const auto add = [&](Verdict verdict, std::uint64_t bytes, const char* function,
                       const char* holder, std::uint32_t depth) {
    Report::Site& site = report.add(verdict, bytes, {function, "serve"});
    site.holder = holder;
    site.holder_depth = depth;
  };
  add(Verdict::growing, 900, "read_header", "sessions", 3);
  add(Verdict::growing, 400, "login", "sessions", 1);
  add(Verdict::steady, 5000, "load_defaults", "sessions", 1);
  add(Verdict::growing, 500, "subscribe", "topics", 1);
  EXPECT_EQ(findings_of(report), (Names{"login:2:1300", "subscribe:1:500"}));
}

TEST(Grouping, JoinsTheLinesOfOneFunctionThatLoseAsManyBlocks) {
  const auto findings_if_values_are = [](std::uint64_t values) {
    MadeUp report;
    report.add(Verdict::lost, 900, {"append", "serve"}).lost_blocks = 100;
    report.add(Verdict::lost, 500, {"append", "serve"}).lost_blocks = values;
    report.frames[report.sites.back().stack[1]].line = 2;
    return findings_of(report);
  };
  EXPECT_EQ(findings_if_values_are(110), Names{"append:2:1400"});
  EXPECT_EQ(findings_if_values_are(30), (Names{"append:1:900", "append:1:500"}));
}

TEST(Grouping, JoinsEightBugsUnderOneFunctionButNotSeven) {
  MadeUp report;
  for (const char* part : {"a", "b", "c", "d", "e", "f", "g"})
    report.add(Verdict::lost, 10, {part, "construct"});
  EXPECT_EQ(findings_of(report).size(), 7U);
  report.add(Verdict::lost, 10, {"h", "construct"});
  EXPECT_EQ(findings_of(report), Names{"construct:8:80"});
}

TEST(Grouping, OutlastsSavingAndMerging) {
  const auto program = [](const std::string& name) {
    MadeUp report;
    report.processes[0].command = {name};
    for (const char* function : {"make_key", "make_value"})
      report
          .add(Verdict::growing, 100,
               {fmt::format("{0}/{1}{0}", name, function), fmt::format("{0}/fill_{0}", name)})
          .holder = "cache";
    return answered(report);
  };
  Report one = program("a");
  for (const bool as_release_one : {false, true}) {
    one.is_migrated = as_release_one;
    EXPECT_EQ(names_of_findings(merged({parsed(to_json(one))})), Names{"fill_a:2:200"});
  }
  EXPECT_EQ(names_of_findings(merged({program("a"), program("a")})), Names{"fill_a:2:400"});
  EXPECT_EQ(names_of_findings(merged({program("a"), program("b")})),
            (Names{"fill_a:2:200", "fill_b:2:200"}));
}

TEST(Blame, GoesToTheUsersCallIntoAnInstalledLibrary) {
  MadeUp report;
  report.add(Verdict::growing, 300, {"libdb.so/plan", "libdb.so/prepare", "query", "get"});
  report.add(Verdict::growing, 200, {"libdb.so/name", "libdb.so/prepare", "query", "put"});
  for (const char* caller : {"get", "put"})
    report.add(Verdict::transient, 900, {"libdb.so/parse", "libdb.so/prepare", "query", caller});
  for (Report::Frame& frame : report.frames) {
    if (frame.module == "libdb.so") frame.module = "/usr/lib/libdb.so";
  }
  EXPECT_EQ(findings_of(report), Names{"query:2:500"});
  EXPECT_EQ(answered(report).findings.at(0).library_call, "prepare");
}

TEST(Names, AreShortenedWithoutBeingBroken) {
  for (const auto& [whole, brief] : std::vector<std::pair<std::string, std::string>>{
           {"operator()", "operator()"},
           {"main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"},
           {"Text::operator<<(char const*)", "Text::operator<<"},
           {"Map<int>::operator[](int const&)", "Map::operator[]"},
           {"operator new(unsigned long)", "operator new"},
           {"std::panic::catch_unwind::<app::run, ()>", "std::panic::catch_unwind"}})
    EXPECT_EQ(frame_name({.function = whole}, false), brief);
}

Diagnosis diagnosis_of(Report& report, std::optional<double> rising_bytes_per_second = {}) {
  report.processes[0].balance.rising_bytes_per_second = rising_bytes_per_second;
  diagnose(report);
  return report.processes[0].diagnosis;
}

TEST(Diagnosis, NamesTheLargestShareOfTheGrowth) {
  MadeUp report;
  Report::Process& process = report.processes[0];
  EXPECT_EQ(diagnosis_of(report), Diagnosis::steady);
  report.add(Verdict::undecided, 64 << 10, {"new"});
  EXPECT_EQ(diagnosis_of(report), Diagnosis::undecided);
  report.add(Verdict::growing, 1000, {"list"});
  EXPECT_EQ(diagnosis_of(report), Diagnosis::growth);
  report.add(Verdict::lost, 1000, {"drop"});
  process.memory = {.growth = Report::Growth{.unexplained_bytes = 1 << 20}};
  EXPECT_EQ(diagnosis_of(report, 800), Diagnosis::leak);
  EXPECT_EQ(diagnosis_of(report, 801), Diagnosis::unexplained);
  process.memory->growth = {.allocator_free_bytes = 8 << 20};
  EXPECT_EQ(diagnosis_of(report), Diagnosis::fragmentation);
}

TEST(Diagnosis, KeepsASenseOfProportion) {
  MadeUp report;
  Report::Process& process = report.processes[0];
  process.memory = {.resident_bytes_end = 100 << 20, .growth = Report::Growth{}};
  report.add(Verdict::growing, 15 << 10, {"pool"});
  diagnose(report);
  EXPECT_EQ(diagnosis_text(report, process),
            "Undecided: a few blocks pile up at 1.5 KiB/s, which would come to 127 MiB a day. A "
            "pool that is filling looks the same.");
  report.add(Verdict::growing, 4 << 20, {"list"});
  process.memory->growth = {.site_bytes = 10 << 20};
  diagnose(report);
  EXPECT_EQ(diagnosis_text(report, process),
            "Growth: blocks pile up at 411 KiB/s, and are not being freed. The findings explain "
            "40% of its growth.");
  process.memory->growth = {.site_bytes = 100 << 20};
  diagnose(report);
  EXPECT_EQ(diagnosis_text(report, process),
            "Undecided: it grew by 100 MiB, but has not been shown to keep growing. The findings "
            "explain 4% of its growth.");
}

TEST(Diagnosis, NeverContradictsTheFiguresUnderIt) {
  constexpr double mebibyte = 1 << 20;
  std::mt19937_64 random(1);
  const auto amount = [&] { return random() % 2 == 0 ? 0 : std::uint64_t{1} << random() % 29; };
  const auto change = [&] { return static_cast<double>(amount()) * (random() % 8 == 0 ? -1 : 1); };
  std::map<Diagnosis, int> seen;
  for (int round = 0; round < 20000; ++round) {
    MadeUp report;
    Report::Process& process = report.processes[0];
    for (auto sites = random() % 3; sites > 0; --sites)
      report.add(static_cast<Verdict>(random() % 5), amount() + 1, {"site"});
    const Report::Growth growth{change(), change(), change(), change(),
                                change(), change(), change()};
    const Report::Resident resident{amount(), amount()};
    const std::uint64_t lost = std::min(amount(), *resident.heap_bytes);
    const std::uint64_t size = *resident.heap_bytes + *resident.allocator_free_bytes;
    process.memory = {.resident_bytes_end = size, .resident = resident, .growth = growth};
    process.scan = {
        .lost_bytes = lost, .lost_blocks = lost / 64, .in_use_bytes = *resident.heap_bytes};
    const double rise = growth.site_bytes + *growth.allocator_free_bytes + growth.mapping_bytes +
                        growth.stack_bytes + growth.unexplained_bytes + *growth.shared_bytes;
    const auto rising = rise > 0 && random() % 2 == 0 ? std::optional(rise / 10) : std::nullopt;
    ++seen[diagnosis_of(report, rising)];
    const std::string headline = diagnosis_text(report, process);
    SCOPED_TRACE(headline);

    const auto has = [&](Verdict verdict) {
      return std::ranges::count(report.sites, verdict, &Report::Site::verdict) > 0;
    };
    const bool is_mostly_lost = lost > 1 << 20 && lost > *resident.heap_bytes / 2;
    const bool is_mostly_free = size > 16 << 20 && *resident.heap_bytes < size / 4;
    if (process.balance.headline == Headline::shared_memory) {
      ASSERT_GT(growth.shared_bytes, rise * 0.8);
    } else if (process.diagnosis == Diagnosis::steady) {
      ASSERT_LT(rise, mebibyte);
      ASSERT_LT(std::min(rise, growth.unexplained_bytes), mebibyte / 2 + 1e5);
      ASSERT_FALSE(has(Verdict::growing));
    }
    if (process.diagnosis >= Diagnosis::steady) {
      ASSERT_FALSE(has(Verdict::lost) || is_mostly_lost || is_mostly_free);
    }
    ASSERT_TRUE(process.diagnosis != Diagnosis::unexplained || growth.unexplained_bytes > rise / 2);
    ASSERT_TRUE(process.diagnosis != Diagnosis::leak || has(Verdict::lost) || lost > 0);
    ASSERT_TRUE(process.diagnosis != Diagnosis::growth || has(Verdict::growing));
    ASSERT_TRUE(process.diagnosis != Diagnosis::fragmentation ||
                growth.allocator_free_bytes > rise / 2 || resident.allocator_free_bytes > size / 2);
    ASSERT_TRUE(headline.find("no allocation was seen") == std::string::npos || rise < mebibyte);
  }
  EXPECT_EQ(seen.size(), 6U);
}

TEST(Diagnosis, OfAScanNamesTheLargestShareOfTheWaste) {
  Report report{
      .processes = {{.kind = ProcessKind::scanned,
                     .memory = Report::Memory{.resident = Report::Resident{2 << 20, 2 << 20}},
                     .scan = Report::Scan{}}}};
  Report::Process& process = report.processes[0];
  EXPECT_EQ(diagnosis_of(report), Diagnosis::undecided);
  process.scan = {.lost_bytes = 24, .lost_blocks = 1};
  EXPECT_EQ(diagnosis_of(report), Diagnosis::undecided);
  process.scan = {.lost_bytes = 240, .lost_blocks = 10};
  EXPECT_EQ(diagnosis_of(report), Diagnosis::leak);
  ++*process.memory->resident->allocator_free_bytes;
  EXPECT_EQ(diagnosis_of(report), Diagnosis::fragmentation);
}

TEST(Phrases, BlocksWereFreedAtExitOnlyIfTheProcessExited) {
  MadeUp report;
  Report::Site& site = report.add(Verdict::growing, 100, {"log"});
  site.history = {{1, 4096}};
  const auto says_so = [&] {
    return std::ranges::count(site_sentences(report, site),
                              "It grew to 4.0 KiB, and was freed only at exit");
  };
  EXPECT_EQ(says_so(), 0);
  report.processes[0].end = WatchEnd::exited;
  EXPECT_EQ(says_so(), 1);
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

TEST(Notices, EachKindHasItsOwnNameAndIsInTheSchema) {
  const std::string schema = read_file(REPORT_SCHEMA).value_or("");
  for (std::uint8_t number = 0; number <= raw(NoticeKind::other); ++number) {
    const std::string name(name_of(NoticeKind{number}));
    EXPECT_EQ(notice_kind_named(name), NoticeKind{number}) << name;
    EXPECT_NE(schema.find('"' + name + '"'), std::string::npos) << name;
  }
  EXPECT_EQ(notice_kind_named("from-a-later-release"), NoticeKind::other);
}

TEST(Notices, OldWarningsAreMigratedAndKeepTheirWords) {
  MadeUp report;
  report.notices = {{.kind = NoticeKind::no_debug_file, .subject = "app", .build_id = "0abc"},
                    {NoticeKind::no_samples}};
  report.is_migrated = true;
  const std::string json = to_json(report);
  ASSERT_EQ(json.find("notices"), std::string::npos);
  const Report old = parsed(json);
  EXPECT_EQ(old.notices, (std::vector<Notice>{{.kind = NoticeKind::no_debug_file,
                                               .build_id = "0abc",
                                               .message = all_notices(report)[0].message},
                                              {.message = all_notices(report)[1].message}}));
  EXPECT_EQ(to_json(old), json);
}

}  // namespace
}  // namespace heapspy
