#include "snapshot/core_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>
#include <link.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "attach_arch/machine_state.h"
#include "base/error.h"
#include "base/input_file.h"
#include "base/units.h"
#include "snapshot/sparse_file.h"
#include "snapshot/zstd_file.h"

namespace heapspy {
namespace {

// The kernel's usual limit on mappings is 65,530, and some distributions raise it to this.
constexpr std::size_t most_segments = 1 << 20;
// Enough for 20,000 threads with the widest registers.
constexpr std::uint64_t most_note_bytes = 256 << 20;
constexpr std::uint64_t smallest_page = 4096;

bool starts_like_elf(ByteView start) {
  return start.size() >= SELFMAG && std::memcmp(start.data(), ELFMAG, SELFMAG) == 0;
}

}  // namespace

CoreFile::CoreFile(std::string path, const ScanProgress& progress)
    : path_(std::move(path)), file_(Descriptor::open_regular(path_, O_RDONLY)) {
  if (!file_) fail(errno == EINVAL ? "a core has to be a regular file" : errno_text(errno));
  if (is_zstd(file_)) file_ = unpack_zstd(file_, path_, starts_like_elf, progress);
  size_ = size_of(file_);
  check_header();
  elf_version(EV_CURRENT);
  elf_.reset(elf_begin(file_.get(), ELF_C_READ, nullptr));
  if (!elf_) fail(fmt::format("its headers are damaged: {}", elf_errmsg(-1)));
  read_segments();
}

bool CoreFile::may_be_one(const Descriptor& file) {
  ElfW(Ehdr) header{};
  read_at(file, 0, std::as_writable_bytes(std::span(&header, 1)));
  return is_zstd(file) || (starts_like_elf(bytes_of(header)) && header.e_type == ET_CORE);
}

void CoreFile::fail(std::string_view why) const {
  fail_to_read(path_, why);
}

void CoreFile::check_header() const {
  ElfW(Ehdr) header{};
  const std::size_t size = read_at(file_, 0, std::as_writable_bytes(std::span(&header, 1)));
  if (size == 0) fail("it is empty");
  if (!starts_like_elf(bytes_of(header))) fail("it is not a core file, plain or packed with zstd");
  if (size < sizeof header) fail("it is truncated, within its headers");
  if (header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_ident[EI_CLASS] != native_elf_class ||
      header.e_machine != native_machine) {
    fail(fmt::format("it is not for {}, as this heapspy is", architecture_name));
  }
  if (header.e_type != ET_CORE) fail("it is a program or a library, and not a core file");
  // Counts that do not fit in the header are in the first section's. libelf allocates by them.
  ElfW(Shdr) counts{};
  if (header.e_shoff != 0)
    read_at(file_, header.e_shoff, std::as_writable_bytes(std::span(&counts, 1)));
  if (counts.sh_size > most_segments || counts.sh_info > most_segments)
    fail(fmt::format("it has more than the limit of {} segments", most_segments));
  if (header.e_phoff > size_ || (size_ - header.e_phoff) / sizeof(ElfW(Phdr)) < header.e_phnum)
    fail("it is truncated, within its headers");
}

// Linux 6.12 writes them by size, and later ones do with kernel.core_sort_vma. libdw finds modules
// only if they are in order of address, so libelf's copy in memory is sorted too.
std::vector<GElf_Phdr> CoreFile::sort_headers() const {
  std::size_t count = 0;
  if (elf_getphdrnum(handle(), &count) != 0 || count == 0) fail("it has no segments");
  std::vector<GElf_Phdr> headers(count);
  for (int index = 0; GElf_Phdr & header : headers) {
    if (gelf_getphdr(handle(), index++, &header) == nullptr)
      fail(fmt::format("its headers are damaged: {}", elf_errmsg(-1)));
  }
  std::ranges::stable_sort(headers, {}, &GElf_Phdr::p_vaddr);
  for (int index = 0; GElf_Phdr & header : headers) gelf_update_phdr(handle(), index++, &header);
  return headers;
}

void CoreFile::read_segments() {
  std::uint64_t all_stored = 0;
  std::uint64_t note_bytes = 0;
  for (const GElf_Phdr& header : sort_headers()) {
    if (header.p_type != PT_LOAD && header.p_type != PT_NOTE) continue;
    const std::uint64_t stored =
        std::min(header.p_filesz, size_ - std::min(size_, header.p_offset));
    missing_bytes_ += std::min(header.p_filesz - stored, ~missing_bytes_);
    // Otherwise a small file could stand for any amount of memory to be read.
    if (all_stored += stored; all_stored > size_) fail("it is damaged: its segments share bytes");
    if (header.p_type == PT_NOTE) {
      if (note_bytes += stored; note_bytes > most_note_bytes)
        fail("its notes are larger than the limit of " + format_bytes(most_note_bytes));
      Elf_Data* const data = elf_getdata_rawchunk(
          handle(), static_cast<std::int64_t>(header.p_offset), stored, ELF_T_NHDR);
      if (data != nullptr && stored > 0) notes_.read(*data);
      continue;
    }
    const AddressRange range{Address(header.p_vaddr), Address(header.p_vaddr) + header.p_memsz};
    if (range.end < range.start || header.p_filesz > header.p_memsz ||
        (header.p_vaddr | header.p_memsz) % smallest_page != 0) {
      fail(fmt::format("it is damaged: the segment at {:#x} is no range of pages", header.p_vaddr));
    }
    if (range.size() == 0) continue;
    segments_.push_back({{.range = range,
                          .readable = (header.p_flags & PF_R) != 0,
                          .writable = (header.p_flags & PF_W) != 0,
                          .executable = (header.p_flags & PF_X) != 0},
                         header.p_offset,
                         header.p_filesz,
                         stored});
  }
  const auto overlap = [](const Segment& lower, const Segment& higher) {
    return lower.mapping.range.overlaps(higher.mapping.range);
  };
  if (std::ranges::adjacent_find(segments_, overlap) != segments_.end())
    fail("it is damaged: its segments overlap");
  if (notes_.threads.empty() && missing_bytes_ == 0)
    fail("it has no threads; it is damaged, or is not the core of a Linux process");
}

const CoreFile::Segment* CoreFile::segment_at(Address address) const {
  const auto found = std::ranges::upper_bound(
      segments_, address, {}, [](const Segment& each) { return each.mapping.range.end; });
  return found != segments_.end() && found->mapping.range.contains(address) ? &*found : nullptr;
}

std::size_t CoreFile::read_some(Address address, std::span<std::byte> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    const Segment* const segment = segment_at(address + done);
    const std::uint64_t within =
        segment != nullptr ? address + done - segment->mapping.range.start : 0;
    if (segment == nullptr || within >= segment->stored) break;
    const std::size_t count = std::min<std::uint64_t>(into.size() - done, segment->stored - within);
    if (read_at(file_, segment->offset + within, into.subspan(done, count)) != count)
      fail("reading it failed, or it has shrunk");
    done += count;
  }
  return done;
}

void CoreFile::find_filled(const Segment& segment, std::vector<AddressRange>& filled,
                           const ScanProgress& progress) const {
  constexpr std::uint64_t read_at_once = 256 << 10;
  // A page that is cut off counts as missing.
  const std::uint64_t end = Address(segment.stored).align_down(smallest_page).value();
  Bytes buffer(std::min(read_at_once, end));
  for (std::uint64_t done = 0; done < end; done += read_at_once) {
    const std::uint64_t data = skip_hole(file_, segment.offset + done) - segment.offset;
    done = std::max(done, Address(data).align_down(page_size).value());
    if (done >= end) break;
    const Address start = segment.mapping.range.start + done;
    const std::span part = std::span(buffer).first(std::min(read_at_once, end - done));
    read_some(start, std::as_writable_bytes(part));
    for_each_filled_run(part, [&](std::size_t from, std::size_t to) {
      if (filled.empty() || filled.back().end != start + from) filled.push_back({start + from, {}});
      filled.back().end = start + to;
    });
    progress("reading the core",
             static_cast<double>(segment.offset + done) / static_cast<double>(size_));
  }
}

}  // namespace heapspy
