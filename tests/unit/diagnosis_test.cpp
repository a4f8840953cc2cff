// The diagnosis and the headline, from made-up sites.

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "analysis/balance.h"
#include "made_up_report.h"
#include "report/headline.h"

namespace heapspy {
namespace {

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

}  // namespace
}  // namespace heapspy
