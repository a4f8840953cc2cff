// Feeds damaged input to everything that reads what the target or the user controls. Under the
// sanitizers, any stray access fails the test.

#include <gtest/gtest.h>

#include <array>
#include <sstream>

#include "attach/procfs.h"
#include "base/error.h"
#include "base/text.h"
#include "fuzzing.h"
#include "probe/jump/queue_reader.h"
#include "probe/jump/stub_pieces.h"
#include "probe/module_hooks.h"
#include "probe_arch/displaced_code.h"
#include "report/json_reader.h"
#include "report/json_writer.h"
#include "report/render/text_writer.h"
#include "symbols/demangle.h"
#include "symbols/module_names.h"
#include "unwind/unwinder.h"

namespace heapspy {
namespace {

struct OneModule final : CodeMap {
  Module module;
  const Module* module_at(Address address) override {
    return module.range.contains(address) ? &module : nullptr;
  }
  bool is_code(Address address) override { return address.value() % 2 == 0; }
  unsigned generation() const override { return 0; }
};

TEST_F(Fuzz, ProcFilesAndNames) {
  for (int round = 0; round < rounds(); ++round) {
    std::string text = read_file("/proc/self/maps").value_or("?").substr(0, 2000);
    damage(text, 30);
    const MemoryMap map = parse_memory_map(text);
    for (const Mapping& mapping : map) ASSERT_EQ(find_mapping(map, mapping.range.start), &mapping);
    TaskStat::parse(text);
    TaskStatus(text).number("VmRSS");
    std::string symbol =
        "_ZNSt8_Rb_treeIjSt4pairIKjPcESt10_Select1stIS3_EE8_M_eraseEPSt13_Rb_tree_nodeIS3_E";
    damage(symbol, 3);
    ASSERT_TRUE(std::ranges::none_of(printable(demangle(symbol)),
                                     [](unsigned char byte) { return byte < ' '; }));
  }
}

TEST_F(Fuzz, ElfDwarfAndUnwindTables) {
  const std::string file = read_file(SAMPLE_PROGRAM).value_or("");
  const auto intact = ElfImage::from_bytes({file.begin(), file.end()});
  ASSERT_TRUE(intact);
  std::vector<std::uint64_t> code;
  intact->for_each_symbol([&](const Symbol& symbol) {
    if (symbol.is_function) code.push_back(symbol.address + symbol.size / 2);
  });
  std::vector<ByteView> parts = {intact->file_bytes().first(800), intact->file_bytes().last(2500)};
  for (const char* name : {".eh_frame", ".eh_frame", ".eh_frame_hdr", ".symtab", ".debug_info",
                           ".debug_line", ".debug_abbrev"}) {
    if (const auto section = intact->section(name)) parts.push_back(section->bytes());
  }

  int named = 0;
  for (int round = 0; round < rounds(); ++round) {
    Bytes bytes(file.begin(), file.end());
    const ByteView part = parts[below(parts.size())];
    damage(std::span(bytes).subspan(part.data() - intact->file_bytes().data(), part.size()), 20);
    OneModule map;
    map.module = {
        ModuleId{1}, "sample", {Address(0), Address(1 << 20)}, 0, ElfImage::from_bytes(bytes)};
    if (!map.module.image) continue;
    DebugFiles debug_files;
    ModuleNames names(map.module, debug_files);
    find_module_hooks(map.module, std::array{map.module.image},
                      {.private_functions = {{"begin", {.size = 1}}}});

    Unwinder unwinder(Pid{1}, map);
    std::vector<std::uint64_t> words(256);
    for (std::uint64_t& word : words)
      word = below(2) == 0 ? code[below(code.size())] : (1 << 24) + 8 * below(256);
    for (const std::uint64_t address : code) {
      named += names.frames_at(address).back().line > 0 ? 1 : 0;
      Registers registers;
      registers.values.fill(1 << 24);
      registers.values[Registers::program_counter] = address;
      StackMemory stack(registers.sp(),
                        {reinterpret_cast<const std::uint8_t*>(words.data()), 8 * words.size()});
      ASSERT_EQ(unwinder.unwind(registers, stack).frames().front(), Address(address));
    }
  }
  EXPECT_GT(named, rounds());
}

TEST_F(Fuzz, MachineCode) {
  int moved = 0;
  for (int round = 0; round < 10 * rounds(); ++round) {
    const Bytes code = noise(1 + below(40));
    try {
      check_patchable(code, below(64), jump_length);
      moved +=
          displace(code, Address(1 << 30), jump_length, Address(below(1ULL << 32))).code.empty()
              ? 0
              : 1;
    } catch (const Immovable&) {
      continue;
    }
  }
  EXPECT_GT(moved, rounds());
}

TEST_F(Fuzz, StubHeaders) {
  const MemoryMap map = parse_memory_map(
      "10000-20000 r-xp 0 0:1 9 /memfd:heapspy (deleted)\n"
      "20000-30000 rw-p 0 0:0 0\n");
  for (int round = 0; round < rounds(); ++round) {
    stub::Header header{};
    header.magic = below(2) == 0 ? stub::Header::island_magic : stub::Header::region_magic;
    header.size = 0x10000 * below(3);
    Bytes bytes(bytes_of(header).begin(), bytes_of(header).end());
    damage(std::span(bytes).subspan(8, 60), 6);
    for (const StubPiece& piece : find_stub_pieces(Memory(Address(0x10000), bytes), map)) {
      ASSERT_EQ(piece.range, map[0].range) << "the target's own memory would be unmapped";
    }
  }
}

TEST_F(Fuzz, TheQueue) {
  const auto queue = std::make_unique<stub::Queue>();
  const ByteView stacks = queue->stacks;
  QueueReader reader(*queue);
  int delivered = 0;
  for (int round = 0; round < rounds(); ++round) {
    auto head = stub::Queue::Position::unpack(queue->head);
    for (std::uint64_t left = below(20); left > 0; --left, ++head.index) {
      stub::Record& record = queue->records.at(head.index % stub::Queue::capacity);
      std::memcpy(&record, noise(sizeof record).data(), sizeof record);
      record.state = stub::Queue::state_of(head.index, {}) + static_cast<std::uint32_t>(below(5));
    }
    queue->head = below(20) == 0 ? below(~0ULL) : head.pack();
    reader.drain([&](Delivery& delivery) {
      ++delivered;
      ASSERT_TRUE(delivery.stack().begin() >= stacks.begin() &&
                  delivery.stack().end() <= stacks.end());
    });
  }
  EXPECT_GT(delivered, rounds());
}

TEST_F(Fuzz, SavedReports) {
  const std::string sample = read_file(SAMPLE_REPORT).value_or("");
  int opened = 0;
  for (int round = 0; round < rounds() / 5; ++round) {
    std::string text = sample;
    damage(text, 2);
    std::istringstream input(text);
    try {
      const Report report = read_json(input, "sample");
      std::string output;
      const Writer write = [&](std::string_view piece) { output += piece; };
      write_text(report, {.top = 5, .verbose = round % 2 == 0}, write);
      write_json(report, write);
      ASSERT_EQ(output.find('\x1b'), std::string::npos);
      ++opened;
    } catch (const UsageError& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with("cannot read 'sample': "));
    }
  }
  EXPECT_GT(opened, 0);
}

}  // namespace
}  // namespace heapspy
