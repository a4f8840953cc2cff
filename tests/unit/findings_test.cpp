// Findings, from made-up sites: their blame, wrappers and grouping.

#include "analysis/findings.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>

#include "analysis/answer.h"
#include "analysis/frame_roles.h"
#include "analysis/lines.h"
#include "json_text.h"
#include "made_up_report.h"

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

TEST(Blame, TakesNoCodeThatALibraryHasGeneratedForACallBack) {
  for (const auto& [innermost_file, expected] :
       {std::pair("<generated>", FrameRole::user), {"/srv/handlers.py", FrameRole::launcher}}) {
    MadeUp report;
    report.add(Verdict::lost, 8, {"inner", "encode", "export"});
    report.add(Verdict::lost, 8, {"other", "encode", "export"});
    for (Report::Frame& frame : report.frames) {
      if (frame.function == "malloc") continue;
      frame.language = "python";
      frame.file = frame.function == "inner"    ? innermost_file
                   : frame.function == "export" ? "/srv/app.py"
                   : frame.function == "main"   ? "/srv/main.py"
                                                : "/venv/site-packages/tables.py";
    }
    classify_frames(report);
    EXPECT_EQ(report.frames[report.sites[0].stack[3]].role, expected) << innermost_file;
  }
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

TEST(Blame, TellsAPackageManagersCodeFromTheUsers) {
  const auto role = [](const char* file) {
    return role_of({.function = "insert", .file = file, .line = 1, .module = "app"});
  };
  EXPECT_EQ(role("/rust/deps/hashbrown-0.16.1/src/map.rs"), FrameRole::standard);
  EXPECT_EQ(role("/root/.cargo/registry/src/index/dashmap-6.1.0/src/lib.rs"), FrameRole::library);
  EXPECT_EQ(role("/root/.conan2/p/fmt1a2b/p/include/fmt/format.h"), FrameRole::library);
  EXPECT_EQ(role("/srv/cargo/src/registry.rs"), FrameRole::user);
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

TEST(Wrappers, ACallerThatHasOnlyFreedItsOldTablesIsNotHealthy) {
  MadeUp report;
  report.add(Verdict::growing, 100, {"remember", "login"});
  Report::Site& with_tables = report.add(Verdict::growing, 900, {"remember", "search"});
  with_tables.live_blocks = 90;
  with_tables.allocated_blocks = 95;
  with_tables.allocated_bytes = 9000;
  EXPECT_EQ(findings_of(report), Names{"remember:2:1000"});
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

}  // namespace
}  // namespace heapspy
