#include <cctype>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "analysis/diff.h"
#include "analysis/merge.h"
#include "analysis/suppression.h"
#include "analysis/upgrade.h"
#include "attach/memory_limit.h"
#include "base/error.h"
#include "fuzzing.h"
#include "report/holder_phrases.h"
#include "report/json_reader.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

Report read_sample() {
  InputFile file(SAMPLE_REPORT);
  Report report = read_json(file);
  bring_up_to_date(report);
  return report;
}

using ReportFuzz = Fuzz;

TEST_F(ReportFuzz, DamagedRulesAreRefusedOrApplied) {
  const Report sample = read_sample();
  int applied = 0;
  for (int round = 0; round < rounds(); ++round) {
    std::string text =
        "leak:^copy*r$\n{\nname\nMemcheck:Leak\nmatch-leak-kinds: "
        "all\nfun:m?lloc\n...\nsrc:*.cpp:16\nobj:*\n}\n";
    damage(text, 2);
    try {
      Report report = sample;
      suppress(report, parse_suppressions(text, "rules"));
      applied +=
          report.sites.back().suppressed || report.findings.size() < sample.findings.size() ? 1 : 0;
    } catch (const UsageError& error) {
      EXPECT_NE(std::string_view(error.what()).find("'rules': line "), std::string_view::npos);
    }
  }
  EXPECT_GT(applied, rounds() / 4);
}

TEST_F(ReportFuzz, WhateverCanBeReadCanBeRenderedComparedAndMerged) {
  std::ifstream file(SAMPLE_REPORT);
  const std::string sample(std::istreambuf_iterator<char>(file), {});
  for (int round = 0; round < rounds() / 6; ++round) {
    std::string text = sample;
    // Other digits keep it valid, and make its figures and indices disagree.
    for (std::size_t index = text.find("watch"); index < text.size(); ++index) {
      if (std::isdigit(text[index]) != 0 && text[index] != '0' && below(30) == 0)
        text[index] = static_cast<char>('1' + below(9));
    }
    try {
      std::istringstream input(text);
      Report report = read_json(input, "sample");
      bring_up_to_date(report);
      Merger merger(Merger::Sites::added_up);
      merger.add(report);
      merger.add(report);
      for (const Report& each :
           {report, compare(read_sample(), report), std::move(merger).finish()}) {
        const auto format = static_cast<Format>(below(words_for(Format{}).size()));
        std::size_t size = 0;
        render(each, format, {.verbose = true},
               [&](std::string_view piece) { size += piece.size(); });
        EXPECT_GT(size, 0U);
      }
    } catch (const UsageError&) {
      continue;
    }
  }
}

TEST(MemoryLimit, TheGroupWithTheLeastRoomCounts) {
  const std::filesystem::path mount = testing::TempDir() + "heapspy-cgroup";
  std::filesystem::create_directories(mount / "pod/app");
  std::ofstream(mount / "pod/app/memory.max") << "max\n";
  std::ofstream(mount / "pod/memory.max") << "1000\n";
  std::ofstream(mount / "pod/memory.current") << "900\n";
  std::ofstream(mount / "pod/memory.stat") << "anon 600\ninactive_file 200\nactive_file 100\n";
  const std::array mounts = {MountTable{"9 1 0:9 / " + mount.string() + " rw - cgroup2 none rw\n"}};
  const auto limit = find_memory_limit(parse_control_groups("0::/pod/app\n", "memory", mounts));
  EXPECT_FALSE(find_memory_limit(parse_control_groups("0::/../pod\n", "memory", mounts)));
  std::filesystem::remove_all(mount);
  ASSERT_TRUE(limit);
  EXPECT_EQ(limit->room(), 400U);
}

TEST(MemoryLimit, ASidecarFindsTheGroupInTheServicesOwnMount) {
  const auto folders = [](std::string_view lines, const std::string& sidecar,
                          const std::string& service, const std::string& type) {
    const auto mount = [&](const std::string& top) {
      return "9 1 0:9 " + top + " /cg ro - " + type;
    };
    const std::array mounts = {MountTable{mount(sidecar)}, MountTable{mount(service), "/root"}};
    std::vector<std::string> found;
    for (const ControlGroup& group : parse_control_groups(lines, "memory", mounts))
      found.push_back(group.folder);
    return found;
  };
  const std::vector<std::string> expected = {"/root/cg/jobs", "/root/cg"};
  EXPECT_EQ(folders("4:memory:/pod/app2/jobs", "/pod/app", "/pod/app2", "cgroup none rw,memory"),
            expected);
  EXPECT_EQ(folders("0::/../app/jobs", "/", "/../app", "cgroup2 none rw"), expected);
}

TEST(HolderPhrases, AGuessIsKnownOnlyWithinAFactorOfTwo) {
  EXPECT_TRUE(is_known({.retained_bytes = 512, .reachable_bytes = 1024}));
  EXPECT_FALSE(is_known({.retained_bytes = 511, .reachable_bytes = 1024}));
  EXPECT_FALSE(is_known({.reachable_bytes = 1024, .shared_bytes = 1024, .shared_with = "other"}));
  EXPECT_TRUE(is_known({.certain = true, .shared_bytes = 1024}));
}

}  // namespace

}  // namespace heapspy
