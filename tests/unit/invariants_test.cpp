// What must hold of the answer, whatever the program. Each is tried on the whole frozen corpus.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <random>

#include "analysis/answer.h"
#include "analysis/findings.h"
#include "analysis/gate_results.h"
#include "frozen_evidence.h"
#include "made_up_report.h"
#include "report/frames.h"

namespace heapspy {
namespace {

Report report_from(Evidence evidence) {
  answer(evidence);
  rank(evidence.report);
  return std::move(evidence.report);
}

std::map<std::string, Evidence> read_corpus() {
  std::map<std::string, Evidence> cases;
  for (const auto& file : std::filesystem::directory_iterator(FROZEN_CORPUS)) {
    if (file.path().extension() == ".gz") cases.emplace(file.path().filename(), thaw(file.path()));
  }
  return cases;
}

void for_each_case(const std::function<void(Evidence&, const Report&)>& check) {
  static const std::map<std::string, Evidence> cases = read_corpus();
  EXPECT_GT(cases.size(), 80U);
  for (const auto& [name, frozen] : cases) {
    SCOPED_TRACE(name);
    Evidence evidence = frozen;
    check(evidence, report_from(frozen));
  }
}

void expect_same_findings(const Report& expected, const Report& report) {
  const auto words = [](const Report& each) {
    Names all;
    for (const Report::Finding& finding : each.findings)
      all.push_back(fmt::format("{} {}:{} {}", raw(finding.verdict), finding.function.value_or(""),
                                finding.line.value_or(0), finding.holder.value_or("")));
    return all;
  };
  ASSERT_EQ(words(report), words(expected));
  for (std::size_t index = 0; index < report.findings.size(); ++index) {
    const double rate = expected.findings[index].resident_growth();
    EXPECT_NEAR(report.findings[index].resident_growth(), rate, rate / 50);
  }
}

void scale(Tally& tally, double share, std::uint64_t samples) {
  tally = {tally.bytes * share, tally.blocks * share, tally.variance * share,
           tally.sampled_bytes * share, samples};
}

// One of so many equal parts of a site.
void take_part(Evidence::Site& facts, Report::Site& site, std::uint64_t part, std::uint64_t parts) {
  const double share = 1 / static_cast<double>(parts);
  const auto of = [&](std::uint64_t count) { return (count + part) / parts; };
  scale(facts.live, share, of(facts.live.samples));
  scale(facts.allocated, share, of(facts.allocated.samples));
  for (double* const bytes : {&facts.lost_bytes, &facts.suspect_bytes, &facts.unknown_bytes})
    *bytes *= share;
  for (auto& [size, bytes] : facts.live_by_class) bytes *= share;
  for (Series::Point& point : facts.kept.points)
    point = {point.floor * share, point.variance * share};
  for (std::uint64_t* const count :
       {&site.live_bytes, &site.live_bytes_low, &site.live_bytes_high, &site.live_blocks,
        &site.allocated_bytes, &site.allocated_blocks})
    *count = of(*count);
  for (auto* const count :
       {&site.samples, &site.lost_bytes, &site.lost_blocks, &site.resident_bytes,
        &site.touched_bytes, &site.indirectly_lost_bytes}) {
    if (*count) *count = of(**count);
  }
}

TEST(Invariants, SplittingASiteAmongStacksAndThreadsChangesNoFinding) {
  std::mt19937_64 random(1);
  for_each_case([&](Evidence& evidence, const Report& expected) {
    Report& report = evidence.report;
    for (std::size_t index = 0, count = evidence.sites.size(); index < count; ++index) {
      const Evidence::Site whole = evidence.sites[index];
      const Report::Site named = report.sites[index];
      const std::uint64_t parts = std::min<std::uint64_t>(2 + random() % 47, whole.live.samples);
      if (parts < 2 || whole.survivors || !whole.touched.points.empty()) continue;
      take_part(evidence.sites[index], report.sites[index], 0, parts);
      for (std::uint64_t part = 1; part < parts; ++part) {
        Report::Site& site = report.sites.emplace_back(named);
        take_part(evidence.sites.emplace_back(whole), site, part, parts);
        // Another thread's start takes the place of the frames in the C library.
        while (report.frames[site.stack.back()].role == FrameRole::system) site.stack.pop_back();
        site.stack.push_back(static_cast<std::uint32_t>(report.frames.size()));
        report.frames.push_back({.module = "/usr/lib/libc.so.6", .offset = part});
      }
    }
    expect_same_findings(expected, report_from(evidence));
  });
}

TEST(Invariants, RenamingChangesOnlyThoseWords) {
  const auto rename = [](std::optional<std::string>& function,
                         const std::optional<std::string>& file) {
    if (function && file && file->starts_with("/project/") && !file->ends_with(".py"))
      function->insert(0, "core::");
  };
  for_each_case([&](Evidence& evidence, Report expected) {
    for (Report::Finding& finding : expected.findings) {
      rename(finding.function, finding.file);
      if (finding.holder) finding.holder->insert(0, "main_");
    }
    for (Report::Site& site : evidence.report.sites) {
      if (site.holder) site.holder->insert(0, "main_");
    }
    for (Report::Frame& frame : evidence.report.frames) {
      rename(frame.function, frame.file);
      for (auto* const path : {&frame.file, &frame.module}) {
        if (*path && (*path)->starts_with("/project/")) (*path)->insert(0, "/srv/usr/lib");
      }
    }
    expect_same_findings(expected, report_from(evidence));
  });
}

// A site under a thread of its own, whose blocks are in a size class that no other site has.
void add_site(Evidence& evidence, const Evidence::Owner& owner, double bytes, double net_bytes,
              const std::function<double(double)>& level_at) {
  constexpr std::size_t size_class = 150;
  constexpr std::uint64_t blocks = 500;
  const Tally tally{bytes, blocks, 0, bytes, blocks};
  Evidence::Site& facts = evidence.sites.emplace_back(
      Evidence::Site{.owner = static_cast<std::uint32_t>(evidence.owners.size()),
                     .live = tally,
                     .allocated = tally,
                     .lost_bytes = owner.kind == OwnerKind::lost ? bytes : 0,
                     .kept = History().series(evidence.now),
                     .is_in_heap = true,
                     .live_by_class = {{size_class, bytes}},
                     .first_class = size_class,
                     .last_class = size_class});
  for (double index = 0; Series::Point & point : facts.kept.points)
    point.floor = bytes * level_at(index++ / static_cast<double>(facts.kept.points.size()));
  evidence.owners.push_back(owner);
  if (evidence.counts) {
    evidence.counts->at_attach[size_class] += 1e9;
    evidence.counts->last[size_class] += 1e9 + net_bytes;
  }
  Report& report = evidence.report;
  const auto live = static_cast<std::uint64_t>(bytes);
  Report::Site& site = report.sites.emplace_back(Report::Site{.process = 0,
                                                              .live_bytes = live,
                                                              .live_bytes_low = live,
                                                              .live_bytes_high = live,
                                                              .live_blocks = blocks,
                                                              .allocated_bytes = live,
                                                              .allocated_blocks = blocks});
  if (owner.kind == OwnerKind::lost) site.lost_bytes = live;
  for (const char* const function : {"malloc", "added"}) {
    site.stack.push_back(static_cast<std::uint32_t>(report.frames.size()));
    report.frames.push_back({.function = fmt::format("{}_{}", function, evidence.sites.size()),
                             .line = 1,
                             .module = "/opt/added"});
  }
}

TEST(Invariants, WhatIsHealthyOrUnrelatedChangesNoFinding) {
  for_each_case([](Evidence& evidence, const Report& expected) {
    add_site(evidence, {OwnerKind::line}, 1e5, 1e5,
             [](double time) { return std::min(1.0, 8 * time); });
    expect_same_findings(expected, report_from(evidence));
    add_site(evidence, {OwnerKind::holder, HolderGrowth{.is_certain = true}}, 5e7, 0,
             [](double time) { return time; });
    expect_same_findings(expected, report_from(evidence));

    MadeUp unrelated(1);
    unrelated.add(Verdict::steady, 1 << 30, {"load"}).holder = "cache";
    for (const auto sites : {Merger::Sites::kept_apart, Merger::Sites::added_up})
      expect_same_findings(expected, merged({unrelated, expected}, sites));
  });
}

TEST(Invariants, AnotherLeakNeverMakesAGatePass) {
  for_each_case([](const Evidence& evidence, const Report& before) {
    for (const OwnerKind kind : {OwnerKind::lost, OwnerKind::holder}) {
      for (const double bytes : {1e3, 1e9}) {
        Evidence more = evidence;
        add_site(more, {kind}, bytes, bytes, [](double time) { return time; });
        for (double index = 0; Series::Point & point : more.anonymous.points)
          point.floor += bytes * index++ / static_cast<double>(more.anonymous.points.size());
        more.process_growth = more.process_growth.value_or(0) + bytes;
        const Report after = report_from(more);
        for (const Gate gate : {Gate{Gate::FailOn::lost}, Gate{}, Gate{.min_rate = 10'000}})
          EXPECT_GE(apply_gate(gate, after).fails(), apply_gate(gate, before).fails());
      }
    }
  });
}

// A leak may fill what the heap has free, and a mapping is no part of the heap.
TEST(Invariants, FindingsAddUpToNoMoreThanTheGrowth) {
  for_each_case([](const Evidence& evidence, const Report& report) {
    const Evidence::Counts counts = evidence.counts.value_or(Evidence::Counts());
    double heap = 0;
    for (const auto& [size, bytes] : counts.last) heap += bytes;
    for (const auto& [size, bytes] : counts.at_attach) heap -= bytes;
    const Report::Memory memory = report.processes.front().memory.value_or(Report::Memory());
    const double resident = static_cast<double>(memory.resident_bytes_end) -
                            static_cast<double>(memory.resident_bytes_start);
    double least = 0;
    for (const Report::Finding& finding : report.findings) {
      for (const std::size_t index : finding.sites) {
        const Report::Site& site = report.sites[index];
        const double sure =
            static_cast<double>(site.live_bytes_low + 1) / static_cast<double>(site.live_bytes + 1);
        least += std::min(site.growth_bytes_per_second, site.resident_growth()) * sure *
                 evidence.now.count();
      }
    }
    // A rate is fitted to a curve, so it need not meet the curve's two ends.
    EXPECT_LE(least, 1.2 * std::max({heap, resident, 0.0}));
  });
}

}  // namespace
}  // namespace heapspy
