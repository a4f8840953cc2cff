#include <gtest/gtest.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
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
#include "record/recording_writer.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

// A made-up watch, with every kind of event, and its recording.
class RecordingFuzz : public Fuzz {
 protected:
  RecordingFuzz() {
    observed_.modules.push_back(
        {"/nowhere/program", "00112233", 0x1000, true, {{Address(0x1000), Address(0x9000)}}});
    observed_.functions.push_back({"malloc", ModuleId{1}, 16});
    observed_.allocator = "glibc";
    writer_.write_checkpoint();
  }

  Event any_event() {
    std::vector<StackTree::Node>& nodes = observed_.stacks.nodes;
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
        return Collected{Address(8), observed_.watched};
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
      observed_.watched = time_ += std::chrono::microseconds(below(9000));
      observed_.accept(observed_.watched, event);
      if (is_written) writer_.accept(observed_.watched, event);
    };
    for (; count > 0; --count) {
      const Event event = any_event();
      accept(event);
      if (const auto* const began = std::get_if<ResizeBegan>(&event))
        accept(ResizeEnded{began->address, 1, below(2) == 0});
    }
    writer_.flush();
  }

  void end() {
    observed_.scan.emplace().sites.resize(observed_.ledger.sites().size(),
                                          {.checked_bytes = 9,
                                           .lost_bytes = 5,
                                           .held_by = HoldingPath{.steps = {{24}}},
                                           .lost_through = 0});
    writer_.write_end();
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
  static std::string ledger_of(const Observations& observed) {
    std::map<Address, std::tuple<std::uint64_t, std::uint32_t, double>> blocks;
    observed.ledger.for_each_block([&](Address address, const Block& block) {
      blocks.insert({address + (observed.ledger.sites()[block.site].is_mapping ? 1 : 0),
                     {block.size, block.site, block.weight}});
    });
    std::string text;
    for (const auto& [address, block] : blocks)
      text += std::to_string(address.value()) + testing::PrintToString(block);
    for (const Ledger::Site& site : observed.ledger.sites()) {
      text += testing::PrintToString(
          std::tuple(raw(site.stack), site.live.bytes, site.allocated.bytes));
      for (const Series::Point& point : site.history.series(observed.watched).points)
        text += std::to_string(point.floor);
    }
    return text;
  }

  Observations observed_{{.pid = Pid{7},
                          .command = {"program", ""},
                          .interval = 0,
                          .wants_free_stacks = true,
                          .wants_stats = true,
                          .counts_references = true}};
  std::vector<std::string> chunks_;
  RecordingWriter writer_{observed_, StreamId{1},
                          [this](std::string chunk) { chunks_.push_back(std::move(chunk)); }};
  std::chrono::microseconds time_{};
};

TEST_F(RecordingFuzz, CheckpointsAndRepeatedChunksChangeNothing) {
  happen(500);
  writer_.write_checkpoint();
  chunks_.push_back(chunks_[1]);
  happen(500);
  end();
  Recording recording = read(bytes());
  const Observations& copy = *recording.processes().at(0);
  EXPECT_EQ(ledger_of(copy), ledger_of(observed_));
  EXPECT_EQ(copy.config.command, observed_.config.command);
  EXPECT_EQ(copy.references->objects().size(), observed_.references->objects().size());
  EXPECT_EQ(copy.recording_notices, std::vector<Notice>());
}

TEST_F(RecordingFuzz, ACheckpointMakesUpForWhateverWasLost) {
  happen(300);
  happen(300, false);
  writer_.write_checkpoint();
  happen(900);
  const std::size_t before_last = chunks_.size();
  writer_.write_checkpoint();
  happen(100);
  end();
  const std::vector<std::string> whole = chunks_;
  for (std::size_t index = 0; index < before_last; ++index) {
    chunks_ = whole;
    chunks_[index].resize(below(chunks_[index].size()));
    Recording recording = read(bytes());
    const Observations& copy = *recording.processes().at(0);
    EXPECT_EQ(ledger_of(copy), ledger_of(observed_));
    EXPECT_GE(copy.events_in_gaps, 300U);
    ASSERT_EQ(copy.recording_notices.size(), 1U);
    EXPECT_TRUE(worded(copy.recording_notices[0]).message.starts_with("The recording has"));
  }
}

TEST_F(RecordingFuzz, ReadsUpToACutAtAnyByte) {
  std::vector<std::pair<std::size_t, std::uint64_t>> events_by_size{{bytes().size(), 0}};
  for (int part = 0; part < 5; ++part) {
    happen(4);
    events_by_size.emplace_back(bytes().size(), observed_.event_count);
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
    EXPECT_TRUE(worded(recording.processes()[0]->recording_notices.at(0))
                    .message.starts_with("The recording is cut off"));
  }
}

TEST_F(RecordingFuzz, WhateverPassesTheChecksumGivesAReport) {
  happen(60);
  happen(20, false);
  writer_.write_checkpoint();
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
    for (const Observations* const observed : recording.processes()) {
      DebugFiles nowhere;
      const Report report =
          build_report(*observed, {nowhere, [](ModuleId /*id*/) { return nullptr; }});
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
    writer_.accept({}, Allocated{Address(block * 16), 8, 1, StackId{2}});
  }
  end();
  Recording recording = read(bytes(), 256 << 10);
  EXPECT_LT(recording.processes().at(0)->ledger.live_samples(), 4096U);
  EXPECT_NE(
      worded(recording.processes()[0]->recording_notices.at(0)).message.find("limit of 256 KiB"),
      std::string::npos);
}

TEST_F(RecordingFuzz, NoticesADeathAndUncheckedBlocksReachTheReport) {
  happen(20);
  observed_.notices = {{.kind = NoticeKind::ended_early, .cause = "why"},
                       {.kind = NoticeKind::traps_left, .pids = {7}}};
  observed_.blind_spots = {"Only words."};
  observed_.death = {SIGSEGV, true};
  observed_.scan = {.is_complete = true,
                    .was_stopped = true,
                    .unchecked_bytes = 48,
                    .unchecked_blocks = 2,
                    .has_walker = true};
  writer_.write_end();
  Recording recording = read(bytes());
  DebugFiles nowhere;
  const Report report = build_report(*recording.processes().at(0),
                                     {nowhere, [](ModuleId /*id*/) { return nullptr; }});
  std::vector<NoticeKind> kinds;
  kinds.reserve(report.notices.size());
  for (const Notice& notice : report.notices) kinds.push_back(notice.kind);
  using enum NoticeKind;
  EXPECT_EQ(kinds, (std::vector{traps_left, unchecked_blocks, puts_unmatched, references_inexact,
                                blind_spot, ended_early}));
  EXPECT_EQ(report.processes[0].restored, false);
  const std::string death =
      "Process 7 was killed by SIGSEGV in heapspy's stub. That is a bug in heapspy";
  for (const auto& [format, words] : std::vector<std::pair<Format, std::string>>{
           {Format::text, death},
           {Format::html, death},
           {Format::text, "The scan left 48 B in 2 blocks unchecked"},
           {Format::json, R"("death":{"signal":11,"name":"SIGSEGV","in_stub":true})"},
           {Format::json, R"("stopped":true,"unchecked_bytes":48,"unchecked_blocks":2)"}}) {
    std::string text;
    render(report, format, {}, [&](std::string_view piece) { text += piece; });
    EXPECT_NE(text.find(words), std::string::npos) << words;
  }
}

TEST_F(RecordingFuzz, ANoticeIsRecordedWithoutItsWords) {
  observed_.notices = {{.kind = NoticeKind::ended_early, .cause = "why"}};
  writer_.write_end();
  EXPECT_EQ(read(bytes()).processes().at(0)->notices, observed_.notices);
}

TEST_F(RecordingFuzz, WordsThatOnlyRepeatANoticeAreNotTakenForAnother) {
  const Notice early = worded({.kind = NoticeKind::ended_early, .cause = "why"});
  const Notice traps = worded({.kind = NoticeKind::traps_left, .pids = {7}});
  observed_.notices = {early, traps};
  observed_.blind_spots = {"Only words.", early.message};
  observed_.leftovers = {traps.message};
  writer_.write_end();
  EXPECT_EQ(read(bytes()).processes().at(0)->notices,
            (std::vector<Notice>{
                {.kind = NoticeKind::blind_spot, .message = "Only words."}, early, traps}));
}

TEST_F(RecordingFuzz, AnOldWalkIsCompleteOnlyUnderItsOwnAllocator) {
  observed_.scan = {.is_complete = true};
  writer_.write_status();
  writer_.flush();
  EXPECT_TRUE(read(bytes()).processes().at(0)->scan->is_complete);
  observed_.allocator = "jemalloc";
  writer_.write_checkpoint();
  EXPECT_FALSE(read(bytes()).processes().at(0)->scan->is_complete);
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
