// A small core of the sample program is made up here, then read, cut off and damaged.

#include <fcntl.h>
#include <fmt/format.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/procfs.h>
#include <unistd.h>
#include <zstd.h>

#include <cstring>

#include "attach_arch/machine_state.h"
#include "base/error.h"
#include "fuzzing.h"
#include "scan/scan.h"
#include "snapshot/core_image.h"
#include "watch/core_scan.h"

namespace heapspy {
namespace {

class SampleCore {
 public:
  static constexpr Address base{0x40000000};
  static constexpr Address heap{0x50000000};
  static constexpr Address stack{0x70000000};
  static constexpr std::uint8_t filling = 0xa5;

  explicit SampleCore(bool is_by_address = true) {
    add_program(is_by_address);
    Bytes pages(3 * page_size, filling);
    std::ranges::fill(std::span(pages).subspan(page_size, page_size), 0);
    add_load({heap, heap + 4 * page_size}, PF_R | PF_W, pages);
    add_stack();
    elf_prstatus thread{};
    thread.pr_pid = 77;
    add_note(NT_PRSTATUS, bytes_of(thread));
    elf_prpsinfo process{};
    process.pr_pid = 77;
    add_note(NT_PRPSINFO, bytes_of(process));
  }

  // In the kernel's order: the headers, the notes, and the memory.
  Bytes bytes() const {
    ElfW(Ehdr) header{};
    std::memcpy(&header, program->file_bytes().data(), sizeof header);
    header.e_type = ET_CORE;
    header.e_phoff = sizeof header;
    header.e_phnum = static_cast<ElfW(Half)>(loads_.size() + 1);
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    Bytes file;
    append(file, bytes_of(header));
    append(file,
           bytes_of(ElfW(Phdr){.p_type = PT_NOTE,
                               .p_offset = sizeof header + header.e_phnum * sizeof(ElfW(Phdr)),
                               .p_filesz = notes_.size()}));
    for (ElfW(Phdr) load : loads_) {
      load.p_offset += page_size;
      append(file, bytes_of(load));
    }
    append(file, notes_);
    file.resize(page_size);
    append(file, memory_);
    return file;
  }

  const std::shared_ptr<ElfImage> program =
      ElfImage::open(Descriptor::open(SAMPLE_PROGRAM, O_RDONLY));

 private:
  static void append(Bytes& to, ByteView part) { to.insert(to.end(), part.begin(), part.end()); }
  static void append_word(Bytes& to, std::uint64_t word) {
    append(to, bytes_of(static_cast<MachineWord>(word)));
  }

  void add_note(ElfW(Word) type, ByteView contents) {
    append(notes_, bytes_of(ElfW(Nhdr){5, static_cast<ElfW(Word)>(contents.size()), type}));
    append(notes_, bytes_of("CORE\0\0\0"));
    append(notes_, contents);
    notes_.resize(Address(notes_.size()).align_up(4).value());
  }

  void add_load(AddressRange range, ElfW(Word) flags, ByteView contents) {
    ElfW(Phdr)& load = loads_.emplace_back();
    load.p_type = PT_LOAD;
    load.p_flags = flags;
    load.p_offset = memory_.size();
    load.p_vaddr = range.start.value();
    load.p_filesz = contents.size();
    load.p_memsz = range.size();
    load.p_align = page_size;
    append(memory_, contents);
  }

  void add_program(bool is_by_address) {
    Bytes files;
    std::string paths;
    append_word(files, program->segments().size());
    append_word(files, page_size);
    std::vector<Segment> segments = program->segments();
    if (!is_by_address) std::ranges::stable_sort(segments, {}, &Segment::file_size);
    for (const Segment& segment : segments) {
      const AddressRange range{(base + segment.address).align_down(page_size),
                               (base + segment.address + segment.file_size).align_up(page_size)};
      const std::uint64_t page = segment.file_offset / page_size;
      const std::uint64_t dumped = segment.writable ? range.size() : page == 0 ? page_size : 0;
      add_load(range, PF_R | (segment.writable ? PF_W : 0) | (segment.executable ? PF_X : 0),
               program->file_bytes().subspan(page * page_size, dumped));
      for (const std::uint64_t word : {range.start.value(), range.end.value(), page})
        append_word(files, word);
      paths.append(SAMPLE_PROGRAM).push_back('\0');
    }
    files.insert(files.end(), paths.begin(), paths.end());
    add_note(NT_FILE, files);
  }

  void add_stack() {
    const Address text = stack + page_size / 2;
    Bytes vector;
    for (const std::uint64_t word :
         {std::uint64_t{AT_ENTRY}, base.value() + program->entry_point(), std::uint64_t{AT_RANDOM},
          text.value(), std::uint64_t{AT_EXECFN}, text.value(), std::uint64_t{AT_NULL},
          std::uint64_t{0}}) {
      append_word(vector, word);
    }
    add_note(NT_AUXV, vector);
    Bytes page;
    append_word(page, 2);
    for (const Address pointer : {text, text + 7, Address(), Address()})
      append_word(page, pointer.value());
    append(page, vector);
    page.resize(text - stack);
    append(page, bytes_of("sample\0two words"));
    page.resize(page_size);
    add_load({stack, stack + page_size}, PF_R | PF_W, page);
  }

  std::vector<ElfW(Phdr)> loads_;
  Bytes notes_;
  Bytes memory_;
};

class Core : public Fuzz {
 protected:
  std::string save(ByteView bytes) {
    file_ = Descriptor(memfd_create("core", MFD_CLOEXEC));
    EXPECT_TRUE(file_.write_all({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
    return fmt::format("/proc/self/fd/{}", file_.get());
  }

  static Bytes packed(ByteView bytes) {
    Bytes frame(ZSTD_compressBound(bytes.size()));
    frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
    return frame;
  }

  // Empty if the file is refused.
  std::optional<Report> report_on_core(ByteView bytes) {
    Console console(Console::Voice::silent);
    try {
      return scan_core({save(bytes)}, {}, console, {});
    } catch (const UsageError&) {
      return std::nullopt;
    } catch (const TargetError&) {
      return std::nullopt;
    }
  }

  const SampleCore sample_;
  const ScanProgress quiet_ = [](const char* /*stage*/, double /*share*/) {};
  DebugFiles debug_files_;

 private:
  Descriptor file_;
};

TEST_F(Core, ReadsAsTheProcessWouldHave) {
  for (const Bytes& bytes : {sample_.bytes(), packed(sample_.bytes()), SampleCore(false).bytes()}) {
    const CoreFile core(save(bytes), quiet_);
    CoreModules modules(core, debug_files_, std::nullopt, quiet_);
    const CoreImage image(core, modules, quiet_);
    ASSERT_EQ(modules.loaded().size(), 1U);
    EXPECT_TRUE(modules.notices().empty());
    EXPECT_EQ(modules.loaded().front()->path, SAMPLE_PROGRAM);
    EXPECT_EQ(image.command(), (std::vector<std::string>{"sample", "two words"}));
    ASSERT_EQ(image.threads.size(), 1U);
    EXPECT_EQ(image.threads.front().tid, Tid{77});

    const std::uint64_t entry = sample_.program->entry_point();
    EXPECT_TRUE(std::ranges::equal(image.read_bytes(SampleCore::base + entry, 16),
                                   sample_.program->constant_bytes_at(entry).first(16)));
    const Address heap = SampleCore::heap;
    EXPECT_EQ(image.read_bytes(heap + 3 * page_size - 1, 2), (Bytes{SampleCore::filling, 0}));
    EXPECT_EQ(image.read_bytes(heap + 4 * page_size - 1, 2).size(), 1U);
    EXPECT_EQ(image.occupied.bytes_in({heap, heap + 4 * page_size}), 2 * page_size);
    EXPECT_EQ(image.omitted_bytes(), page_size);
  }
}

TEST_F(Core, IsNeverTakenForCompleteWhereverItIsCutOff) {
  const Bytes whole = sample_.bytes();
  const auto uncut = report_on_core(whole);
  ASSERT_TRUE(uncut);
  EXPECT_TRUE(uncut->processes.front().core->complete);
  int reports = 0;
  for (std::size_t size = 0; size < whole.size(); size += size < 1500 ? 13 : 997) {
    const auto report = report_on_core(ByteView(whole).first(size));
    if (!report) continue;
    ++reports;
    EXPECT_FALSE(report->processes.front().core->complete) << size;
    EXPECT_EQ(report->notices.front().kind, NoticeKind::core_truncated) << size;
  }
  EXPECT_GT(reports, 20);
}

TEST_F(Core, SegmentsCannotMultiplyTheFile) {
  Bytes bytes = sample_.bytes();
  for (std::size_t index = 1; index <= 2; ++index) {
    std::uint8_t* const place = &bytes[sizeof(ElfW(Ehdr)) + index * sizeof(ElfW(Phdr))];
    ElfW(Phdr) load{.p_type = PT_LOAD};
    load.p_vaddr = index << 24;
    load.p_filesz = load.p_memsz = bytes.size();
    std::memcpy(place, &load, sizeof load);
  }
  EXPECT_THROW(CoreFile(save(bytes), quiet_), UsageError);
}

TEST_F(Core, FuzzedFilesAreReadOrRefused) {
  const Bytes whole = sample_.bytes();
  const std::array<std::pair<std::size_t, std::size_t>, 4> parts = {
      {{0, 512}, {512, 1024}, {page_size, 1024}, {0, whole.size()}}};
  int reports = 0;
  for (int round = 0; round < rounds(); ++round) {
    Bytes bytes = whole;
    const auto [start, size] = parts.at(below(parts.size()));
    damage(std::span(bytes).subspan(start, size), size / 64);
    if (below(8) == 0) {
      bytes = packed(bytes);
      damage(bytes, 2);
    }
    if (below(8) == 0) bytes.resize(below(bytes.size()));
    reports += report_on_core(bytes) ? 1 : 0;
  }
  EXPECT_GT(reports, rounds() / 3);
}

}  // namespace
}  // namespace heapspy
