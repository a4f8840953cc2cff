#include <gtest/gtest.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <numeric>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "analysis/report_builder.h"
#include "base/descriptor.h"
#include "base/endpoint.h"
#include "fuzzing.h"
#include "record/recording.h"
#include "record/transcript.h"
#include "report/formats.h"

namespace heapspy {
namespace {

// A made-up watch, with every kind of event, and its recording.
class RecordingFuzz : public Fuzz {
 protected:
  RecordingFuzz() {
    seen_.modules.push_back(
        {"/nowhere/program", "00112233", 0x1000, true, {{Address(0x1000), Address(0x9000)}}});
    seen_.functions.push_back({"malloc", ModuleId{1}, 16});
    seen_.allocator = "glibc";
    transcript_.write_checkpoint();
  }

  Event any_event() {
    std::vector<StackTree::Node>& nodes = seen_.stacks.nodes;
    if (nodes.size() < 4 || below(40) == 0)
      nodes.push_back({static_cast<std::uint32_t>(below(nodes.size())), ModuleId{1}, below(9999)});
    const StackId stack{static_cast<std::uint32_t>(2 + below(nodes.size() - 2))};
    const Address address((1 + below(200)) << 16);
    switch (below(16)) {
      case 0:
        return ResizeBegan{address, 1, 0, {{}, stack}};
      case 1:
        return ReferenceChanged{address, static_cast<ReferenceChanged::Kind>(below(4)), stack};
      case 2:
        return SizeChanged{{below(1 << 30), 0, below(1 << 30), 0}};
      case 3:
        return Thinned{{{address, static_cast<double>(below(3))}}};
      case 4:
        return AllocationFailed{below(99)};
      case 5:
        return Collected{Address(8), seen_.watched};
      case 6:
      case 7:
      case 8:
        return Freed{address, below(4) == 0 ? 4096U : 0U, {{}, stack}};
      default:
        return Allocated{address, 1 + below(9000), 1.0 / static_cast<double>(1 << below(3)), stack,
                         raw(stack) % 5 == 0};
    }
  }

  void happen(int count, bool is_written = true) {
    const auto accept = [&](const Event& event) {
      seen_.watched = time_ += std::chrono::microseconds(below(9000));
      seen_.accept(seen_.watched, event);
      if (is_written) transcript_.accept(seen_.watched, event);
    };
    for (; count > 0; --count) {
      const Event event = any_event();
      accept(event);
      if (const auto* const began = std::get_if<ResizeBegan>(&event))
        accept(ResizeEnded{began->address, 1, below(2) == 0});
    }
    transcript_.flush();
  }

  void end() {
    seen_.scan.emplace().sites.resize(seen_.ledger.sites().size(),
                                      {.checked_bytes = 9,
                                       .lost_bytes = 5,
                                       .held_by = HoldingPath{.steps = {{24}}},
                                       .lost_through = 0});
    transcript_.write_end();
  }

  std::string bytes() const {
    return std::accumulate(chunks_.begin(), chunks_.end(), std::string());
  }

  static Recording read(std::string_view bytes,
                        std::uint64_t limit = Recording::usual_memory_limit) {
    Recording recording(limit);
    ChunkFinder finder;
    const auto add = [&](const Chunk& chunk) { recording.add(chunk); };
    for (std::size_t start = 0; start < bytes.size(); start += 1000)
      finder.feed(bytes.substr(start, 1000), add);
    finder.finish(add);
    return recording;
  }

  // What does not depend on the order in which numbers were added up.
  static std::string ledger_of(const Observations& seen) {
    std::map<Address, std::tuple<std::uint64_t, std::uint32_t, double>> blocks;
    seen.ledger.for_each_block([&](Address address, const Block& block) {
      blocks.insert({address + (seen.ledger.sites()[block.site].is_mapping ? 1 : 0),
                     {block.size, block.site, block.weight}});
    });
    std::string text;
    for (const auto& [address, block] : blocks)
      text += std::to_string(address.value()) + testing::PrintToString(block);
    for (const Ledger::Site& site : seen.ledger.sites()) {
      text += testing::PrintToString(
          std::tuple(raw(site.stack), site.live.bytes, site.allocated.bytes));
      for (const Series::Point& point : site.history.series(seen.watched).points)
        text += std::to_string(point.floor);
    }
    return text;
  }

  Observations seen_{{.pid = Pid{7},
                      .command = {"program", ""},
                      .interval = 0,
                      .wants_free_stacks = true,
                      .wants_stats = true,
                      .counts_references = true}};
  std::vector<std::string> chunks_;
  Transcript transcript_{seen_, StreamId{1},
                         [this](std::string chunk) { chunks_.push_back(std::move(chunk)); }};
  std::chrono::microseconds time_{};
};

TEST_F(RecordingFuzz, CheckpointsAndRepeatedChunksChangeNothing) {
  happen(500);
  transcript_.write_checkpoint();
  chunks_.push_back(chunks_[1]);
  happen(500);
  end();
  Recording recording = read(bytes());
  const Observations& copy = *recording.processes().at(0);
  EXPECT_EQ(ledger_of(copy), ledger_of(seen_));
  EXPECT_EQ(copy.terms.command, seen_.terms.command);
  EXPECT_EQ(copy.references->objects().size(), seen_.references->objects().size());
  EXPECT_EQ(copy.recording_warnings, std::vector<std::string>());
}

TEST_F(RecordingFuzz, ACheckpointMakesUpForWhateverWasLost) {
  happen(300);
  happen(300, false);
  transcript_.write_checkpoint();
  happen(900);
  const std::size_t before_last = chunks_.size();
  transcript_.write_checkpoint();
  happen(100);
  end();
  const std::vector<std::string> whole = chunks_;
  for (std::size_t index = 0; index < before_last; ++index) {
    chunks_ = whole;
    chunks_[index].resize(below(chunks_[index].size()));
    Recording recording = read(bytes());
    const Observations& copy = *recording.processes().at(0);
    EXPECT_EQ(ledger_of(copy), ledger_of(seen_));
    EXPECT_GE(copy.events_in_gaps, 300U);
    ASSERT_EQ(copy.recording_warnings.size(), 1U);
    EXPECT_TRUE(copy.recording_warnings[0].starts_with("The recording has"));
  }
}

TEST_F(RecordingFuzz, ReadsUpToACutAtAnyByte) {
  std::vector<std::pair<std::size_t, std::uint64_t>> events_by_size{{bytes().size(), 0}};
  for (int part = 0; part < 5; ++part) {
    happen(4);
    events_by_size.emplace_back(bytes().size(), seen_.event_count);
  }
  end();
  const std::string all = bytes();
  for (std::size_t size = 0; size < all.size(); ++size) {
    Recording recording = read(all.substr(0, size));
    const auto next = std::ranges::upper_bound(events_by_size, size, {},
                                               [](const auto& part) { return part.first; });
    ASSERT_EQ(recording.is_empty(), next == events_by_size.begin());
    if (recording.is_empty()) continue;
    EXPECT_EQ(recording.processes()[0]->event_count, std::prev(next)->second);
    EXPECT_TRUE(
        recording.processes()[0]->recording_warnings.at(0).starts_with("The recording is cut off"));
  }
}

TEST_F(RecordingFuzz, WhateverPassesTheChecksumGivesAReport) {
  happen(60);
  happen(20, false);
  transcript_.write_checkpoint();
  happen(20);
  end();
  const std::array sources = {bytes(), read_file(SAMPLE_RECORDING).value_or("")};
  int reports = 0;
  for (int round = 0; round < rounds(); ++round) {
    Recording recording;
    ChunkFinder().feed(sources.at(round % 2), [&](Chunk chunk) {
      std::string payload(chunk.payload);
      damage(payload, 1 + below(2));
      chunk.payload = payload;
      recording.add(chunk);
    });
    if (recording.is_empty()) continue;
    // Real debug files would take most of the time.
    for (const Observations* const seen : recording.processes()) {
      DebugFiles nowhere;
      const Report report = build_report(*seen, {nowhere, [](ModuleId /*id*/) { return nullptr; }});
      std::size_t size = 0;
      render(report, static_cast<Format>(below(2)), {.verbose = true},
             [&](std::string_view piece) { size += piece.size(); });
      reports += size > 0 ? 1 : 0;
    }
  }
  EXPECT_GT(reports, rounds() / 3);
}

TEST_F(RecordingFuzz, StopsAtItsMemoryLimitAndSaysSo) {
  for (std::uint64_t block = 1; block < 20000; ++block) {
    if (block == 1) happen(1);
    transcript_.accept({}, Allocated{Address(block * 16), 8, 1, StackId{2}});
  }
  end();
  Recording recording = read(bytes(), 256 << 10);
  EXPECT_LT(recording.processes().at(0)->ledger.live_samples(), 4096U);
  EXPECT_NE(recording.processes()[0]->recording_warnings.at(0).find("limit of 256 KiB"),
            std::string::npos);
}

TEST(Recording, PassesOverLaterEntriesAndRefusesALaterFormat) {
  std::string bytes = "\xa2\x06\x02hi";  // Field 100.
  append_entry(bytes, TimeStep{-5});
  std::string_view rest = bytes;
  EXPECT_EQ(std::get<TimeStep>(take_entry(rest).value()), TimeStep{-5});
  EXPECT_THROW(Recording().add({.version = 2}), BadEntry);
}

TEST(Endpoint, IsOnLoopbackUnlessAHostIsGiven) {
  for (const auto& [given, meant] : std::map<std::string, std::string>{{"80", "127.0.0.1:80"},
                                                                       {":80", "127.0.0.1:80"},
                                                                       {"host:0", "host:0"},
                                                                       {"[::1]:80", "[::1]:80"}})
    EXPECT_EQ(Endpoint::parse(given).value().text(), meant);
  for (const char* bad : {"", "host", "host:", "::1", "a:65536", "a:-1", "http://a:80", "[]:80"})
    EXPECT_FALSE(Endpoint::parse(bad)) << bad;
}

}  // namespace

}  // namespace heapspy
