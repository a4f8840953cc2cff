#include "symbols/image_in_memory.h"

#include <link.h>

#include <algorithm>
#include <map>

namespace heapspy {
namespace {

using FileHeader = ElfW(Ehdr);
using SegmentHeader = ElfW(Phdr);
using SectionHeader = ElfW(Shdr);

constexpr std::uint64_t most_symbols = 1 << 21;

class Rebuilder {
 public:
  Rebuilder(const MemoryReader& memory, Address start, std::uint64_t largest)
      : memory_(memory), start_(start), largest_(largest) {}

  std::optional<Bytes> rebuild() {
    auto header = memory_.read<FileHeader>(start_);
    constexpr int most_segments = 64;
    if (!header || header->e_phnum > most_segments) return std::nullopt;
    std::vector<SegmentHeader> segments(header->e_phnum);
    memory_.read_some(start_ + header->e_phoff, std::as_writable_bytes(std::span(segments)));
    const auto first = std::ranges::find(segments, unsigned{PT_LOAD}, &SegmentHeader::p_type);
    if (first == segments.end()) return std::nullopt;
    bias_ = start_.value() - (first->p_vaddr - first->p_offset);

    bytes_.resize(sizeof *header);
    for (const SegmentHeader& segment : segments) {
      if (segment.p_type == PT_DYNAMIC) read_dynamic(segment);
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      if (segment.p_offset > largest_ || segment.p_filesz > largest_) return std::nullopt;
      bytes_.resize(std::max<std::size_t>(bytes_.size(), segment.p_offset + segment.p_filesz));
      memory_.read_some(
          Address(bias_ + segment.p_vaddr),
          std::as_writable_bytes(std::span(bytes_).subspan(segment.p_offset, segment.p_filesz)));
    }
    add_symbol_sections(*header);
    std::ranges::copy(bytes_of(*header), bytes_.begin());
    return std::move(bytes_);
  }

 private:
  void read_dynamic(const SegmentHeader& segment) {
    constexpr std::size_t most_entries = 1024;
    std::vector<ElfW(Dyn)> entries(
        std::min<std::size_t>(most_entries, segment.p_filesz / sizeof(ElfW(Dyn))));
    memory_.read_some(Address(bias_ + segment.p_vaddr), std::as_writable_bytes(std::span(entries)));
    for (const auto& entry : entries) dynamic_.emplace(entry.d_tag, entry.d_un.d_val);
  }

  // glibc's loader relocates these entries, and musl's does not.
  Address address_of(long tag) {
    return Address(dynamic_[tag] < bias_ ? dynamic_[tag] + bias_ : dynamic_[tag]);
  }
  std::uint32_t word(Address table, std::uint64_t index) const {
    return memory_.read<std::uint32_t>(table + 4 * index).value_or(1);
  }

  // Only the hash tables know.
  std::uint64_t count_symbols() {
    if (dynamic_.contains(DT_HASH)) return word(address_of(DT_HASH), 1);
    const Address table = address_of(DT_GNU_HASH);
    const std::uint32_t first_hashed = word(table, 1);
    const Address buckets = table + 16 + word(table, 2) * sizeof(ElfW(Addr));
    std::vector<std::uint32_t> starts(std::min<std::uint64_t>(word(table, 0), most_symbols));
    memory_.read_some(buckets, std::as_writable_bytes(std::span(starts)));
    std::uint64_t last = starts.empty() ? 0 : std::ranges::max(starts);
    if (last < first_hashed) return first_hashed;
    while (last < most_symbols && word(buckets, starts.size() + last - first_hashed) % 2 == 0)
      ++last;
    return last + 1;
  }

  std::uint64_t append(ByteView part) {
    const std::uint64_t offset = Address(bytes_.size()).align_up(8).value();
    bytes_.resize(offset);
    bytes_.insert(bytes_.end(), part.begin(), part.end());
    return offset;
  }

  // The real section headers were never loaded.
  void add_symbol_sections(FileHeader& header) {
    std::array<SectionHeader, 3> sections{};
    const auto copy = [&](SectionHeader& section, unsigned type, long tag, std::uint64_t size) {
      const Bytes content = memory_.read_bytes(address_of(tag), std::min(size, largest_ / 4));
      section.sh_type = type;
      section.sh_offset = append(content);
      section.sh_size = content.size();
    };
    copy(sections[1], SHT_STRTAB, DT_STRTAB, dynamic_[DT_STRSZ]);
    copy(sections[2], SHT_DYNSYM, DT_SYMTAB, count_symbols() * sizeof(ElfW(Sym)));
    sections[2].sh_link = 1;
    header.e_shoff = append(bytes_of(sections));
    header.e_shnum = sections.size();
    header.e_shstrndx = 1;
  }

  const MemoryReader& memory_;
  Address start_;
  std::uint64_t largest_;
  std::uint64_t bias_ = 0;
  std::map<long, std::uint64_t> dynamic_;
  Bytes bytes_;
};

}  // namespace

std::shared_ptr<ElfImage> read_image_from_memory(const MemoryReader& memory, Address header,
                                                 std::uint64_t largest) {
  const Bytes magic = memory.read_bytes(header, SELFMAG);
  if (!std::ranges::equal(magic, std::string_view(ELFMAG))) return nullptr;
  auto bytes = Rebuilder(memory, header, std::min(largest, largest_image_in_memory)).rebuild();
  return bytes ? ElfImage::from_bytes(std::move(*bytes)) : nullptr;
}

}  // namespace heapspy
