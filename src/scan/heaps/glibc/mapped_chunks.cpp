#include "scan/heaps/glibc/mapped_chunks.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base_arch/registers.h"
#include "scan/heaps/glibc/data_words.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

// The kernel backs anonymous huge pages with a file of its own.
bool is_anonymous(const Mapping& mapping) {
  return mapping.inode == 0 || (!mapping.shared && mapping.path.starts_with("/anon_hugepage"));
}

struct MappedHeader {
  MachineWord offset;  // From the start of the mapping. Since 2.43, bit 0 marks huge pages.
  MachineWord size;

  std::uint64_t stated_size() const { return (offset & ~MachineWord{1}) + size - chunk_is_mapped; }
  // Since 2.43 the size leaves out the last 16 bytes of the mapping, or 8 with 32-bit words.
  bool is_short() const { return stated_size() % page_size != 0; }
  std::uint64_t mapping_size() const { return stated_size() + (is_short() ? chunk_header : 0); }
  bool belongs_at(std::uint64_t place) const {
    return (offset & ~MachineWord{1}) == place && size > chunk_flags &&
           mapping_size() % page_size == 0 && mapping_size() > place + chunk_header;
  }
  // What lies before an aligned block: zeros, or the byte that MALLOC_PERTURB_ asks for.
  bool is_filler() const {
    return offset == size && size == (size & 0xff) * (~MachineWord{0} / 0xff);
  }
};

struct MappedChunk {
  AddressRange mapping;
  Address header;
  bool has_short_size;

  bool operator==(const MappedChunk&) const = default;
};

// For an aligned block, glibc writes a second header further in, and from then on uses only that.
// After a realloc the first still has the old size, and the block need not be aligned any more.
class MappedChunkFinder {
 public:
  // Unless it is thorough, it misses a block that was aligned to more than a page and has moved.
  MappedChunkFinder(const ProcessImage& image, bool is_thorough)
      : image_(image), is_thorough_(is_thorough) {}

  std::vector<MappedChunk> find_in(const RangeSet& memory) const {
    std::vector<MappedChunk> chunks;
    Address page;
    for (const AddressRange range : memory.ranges()) {
      for (page = std::max(page, range.start.align_up(page_size)); page < range.end;) {
        const auto chunk = chunk_on(page);
        if (chunk) chunks.push_back(*chunk);
        page = chunk ? chunk->mapping.end : page + page_size;
      }
    }
    std::erase_if(chunks, [&](const MappedChunk& chunk) {
      return image_.is_running && chunk_with(chunk.mapping.start, chunk.header) != chunk;
    });
    return chunks;
  }

 private:
  MappedHeader header_at(Address place) const {
    return image_.read<MappedHeader>(place).value_or(MappedHeader{});
  }

  // The end of the anonymous memory that starts here, or any address from `wanted` on.
  Address anonymous_until(Address start, Address wanted) const {
    Address end = start;
    while (end < wanted) {
      const Mapping* const mapping = find_mapping(image_.map, end);
      if (mapping == nullptr || !is_anonymous(*mapping)) break;
      end = mapping->range.end;
    }
    return end;
  }

  std::optional<MappedChunk> chunk_with(Address start, Address place) const {
    const MappedHeader header = header_at(place);
    const Address end = start + header.mapping_size();
    if (!header.belongs_at(place - start) || end < start || anonymous_until(start, end) < end)
      return std::nullopt;
    return MappedChunk{{start, end}, place, header.is_short()};
  }

  std::optional<MappedChunk> chunk_on(Address page) const {
    const Mapping* const mapping = find_mapping(image_.map, page);
    if (mapping == nullptr || !is_anonymous(*mapping) || !mapping->writable) return std::nullopt;
    const MappedHeader first = header_at(page);
    if (!first.belongs_at(0)) return std::nullopt;
    const Address stated_end = page + first.mapping_size();
    const AddressRange range{page, std::min(stated_end, anonymous_until(page, stated_end))};
    return chunk_with(page, find_second_header(range).value_or(page));
  }

  // The block starts a power of two into the first page, or at the start of a later one.
  std::optional<Address> find_second_header(AddressRange mapping) const {
    std::optional<Address> found;
    const auto may_lie_further = [&](Address block) {
      const Address place = block - chunk_header;
      if (block >= mapping.end) return false;
      if (!image_.occupied.contains(place)) return true;
      const MappedHeader header = header_at(place);
      if (header.belongs_at(place - mapping.start)) found = place;
      return header.is_filler();
    };
    for (std::uint64_t offset = 2 * chunk_header; offset <= page_size; offset *= 2) {
      if (!may_lie_further(mapping.start + offset)) return found;
    }
    bool goes_on = true;
    if (is_thorough_) {
      image_.occupied.for_each_part_of(mapping, [&](AddressRange part) {
        for (Address page = part.start.align_down(page_size); goes_on && page < part.end;
             page = page + page_size)
          goes_on = may_lie_further(page + page_size);
      });
    } else {
      for (std::uint64_t alignment = 2 * page_size; goes_on && alignment < mapping.size();
           alignment *= 2)
        goes_on = may_lie_further((mapping.start + 1).align_up(alignment));
    }
    return found;
  }

  const ProcessImage& image_;
  bool is_thorough_;
};

// The part of malloc_par that is about mapped chunks.
struct MappedTotals {
  std::uint32_t count;
  std::uint32_t count_limit;
  std::uint32_t peak_count;
  std::uint32_t has_fixed_threshold;
  std::uint64_t bytes;
  std::uint64_t peak_bytes;
  Address heap_start;

  // Since 2.35 another int comes before the count, which is then `first` bytes into a word.
  static MappedTotals read(ByteView rest, std::size_t first) {
    const auto integer = [&](std::size_t index) {
      return static_cast<std::uint32_t>(MemoryWindow::word_at(rest, first + index * sizeof(int)));
    };
    const std::size_t sums = Address(first + 4 * sizeof(int)).align_up(word_size).value();
    const auto word = [&](std::size_t index) {
      return MemoryWindow::word_at(rest, sums + index * word_size);
    };
    return {integer(0), integer(1), integer(2), integer(3), word(0), word(1), Address(word(2))};
  }

  // Whether these words are surely malloc_par's. Since 2.42, a program that has made only large
  // blocks has no main heap, and then their shape has to do.
  bool is_genuine(std::span<const Address> main_starts) const {
    if (peak_bytes < bytes || peak_count < count || has_fixed_threshold > 1) return false;
    if (!main_starts.empty()) return std::ranges::binary_search(main_starts, heap_start);
    return !heap_start && count > 0 && count_limit >= peak_count && bytes / page_size >= count &&
           bytes % chunk_header == 0 && peak_bytes % chunk_header == 0;
  }
};

struct Comparison {
  MappedChunks::Agreement agreement;
  bool is_exact;
};

Comparison compare_with_totals(const ProcessImage& image, std::span<const MappedChunk> chunks,
                               AddressRange main_arena, std::span<const Address> main_starts) {
  std::uint64_t total = 0;
  for (const MappedChunk& chunk : chunks) total += chunk.mapping.size();
  // Where sizes are short, each mremap adds a header's size too much to glibc's total, for good.
  const bool may_have_drifted = std::ranges::all_of(chunks, &MappedChunk::has_short_size);
  bool is_exact = false;
  bool has_record = false;
  bool has_drifted = false;
  bool has_more = false;
  for_each_data_word(image, [&](Address address, ByteView rest) {
    // The main arena points to the starts of pieces too.
    if (main_arena.contains(address + 4 * word_size)) return;
    for (std::size_t first = 0; first < word_size; first += sizeof(int)) {
      const MappedTotals totals = MappedTotals::read(rest, first);
      const bool is_genuine = totals.is_genuine(main_starts);
      is_exact |=
          totals.count == chunks.size() && totals.bytes == total && (is_genuine || total > 0);
      has_record |= is_genuine;
      if (!is_genuine || totals.bytes <= total || totals.bytes % chunk_header != 0) continue;
      has_drifted |= may_have_drifted && totals.count == chunks.size();
      has_more |= image.is_running && totals.count >= chunks.size();
    }
  });
  is_exact |= chunks.empty() && !has_record;
  using enum MappedChunks::Agreement;
  return {is_exact || has_drifted ? full : has_more ? partial : none, is_exact};
}

}  // namespace

MappedChunks find_mapped_chunks(const ProcessImage& image, const RangeSet& memory,
                                AddressRange main_arena, std::span<const Address> main_starts) {
  std::vector<MappedChunk> chunks;
  Comparison comparison{};
  // The thorough search reads from every page of a block that is full of zeros.
  for (const bool is_thorough : {false, true}) {
    chunks = MappedChunkFinder(image, is_thorough).find_in(memory);
    comparison = compare_with_totals(image, chunks, main_arena, main_starts);
    if (comparison.is_exact) break;
  }
  MappedChunks found{.agreement = comparison.agreement};
  for (const MappedChunk& chunk : chunks)
    found.segments.push_back(
        {.extent = chunk.mapping, .first_chunk = chunk.header, .is_mapped_chunk = true});
  return found;
}

}  // namespace heapspy
