#include "scan/glibc_arenas.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "base_arch/registers.h"
#include "scan/glibc_chunks.h"

namespace heapspy {
namespace {

// In malloc_state, from its array of bins. Only what comes before `top` differs between releases.
constexpr std::uint64_t top_before_bins = 2 * word_size;
constexpr std::uint64_t last_bin = 126 * chunk_header;
constexpr std::uint64_t next_arena = last_bin + chunk_header + 4 * sizeof(int);
constexpr std::uint64_t system_memory = next_arena + 3 * word_size;
constexpr std::uint64_t arena_end = system_memory + 2 * word_size;

struct Layout {
  std::uint64_t before_top;
  std::uint64_t fast_bins;
  std::uint64_t bins = Address(before_top).align_up(word_size).value() + top_before_bins;
};
// From 2.27, and from 2.43.
constexpr std::array<Layout, 2> layouts = {
    {{3 * sizeof(int) + 10 * word_size, 10}, {2 * sizeof(int), 0}}};

// A thread arena's heaps are aligned to their largest size, and start with these words.
constexpr std::uint64_t heap_alignment = word_size == 8 ? 64 << 20 : 1 << 20;
struct HeapInfo {
  MachineWord arena;
  MachineWord previous;
  MachineWord size;
};

constexpr std::size_t most_arenas = 1 << 14;
constexpr std::size_t most_segments = 1 << 20;

class ArenaFinder {
 public:
  explicit ArenaFinder(const Snapshot& snapshot) : snapshot_(snapshot), memory_(*snapshot.memory) {}

  GlibcArenas find() && {
    // The last bin is never used, and an empty bin's two links point just before it.
    for_each_data_word([&](Address address, ByteView rest) {
      const std::uint64_t empty = address.value() - chunk_header;
      if (MemoryWindow::word_at(rest, 0) != empty ||
          MemoryWindow::word_at(rest, word_size) != empty)
        return;
      for (const Layout& layout : layouts) try_main_arena(address - last_bin - layout.bins, layout);
    });
    if (found_.main_arenas.empty())
      return {.segments = {}, .main_arenas = {}, .fast_bins = {}, .is_complete = false};
    add_mapped_chunks();
    std::ranges::sort(found_.segments, {},
                      [](const GlibcSegment& segment) { return segment.extent.start; });
    Address end;
    const auto overlapping = std::erase_if(found_.segments, [&](const GlibcSegment& segment) {
      if (segment.extent.start < end) return true;
      end = segment.extent.end;
      return false;
    });
    found_.is_complete &= overlapping == 0;
    return std::move(found_);
  }

 private:
  // With at least 48 bytes from each word on.
  template <typename Visit>
  void for_each_data_word(const Visit& visit) const {
    constexpr std::uint64_t largest = 64 << 20;
    constexpr std::size_t look_ahead = 48;
    for (const AddressRange range : snapshot_.initialised_globals.ranges()) {
      const Address start = range.start.align_down(word_size);
      const Bytes data = memory_.read_bytes(start, std::min(range.size(), largest) + look_ahead);
      for (std::size_t offset = 0; offset + look_ahead <= data.size(); offset += word_size) {
        visit(start + offset, ByteView(data).subspan(offset));
      }
    }
  }

  std::uint64_t word(Address address) const { return memory_.read_pointer(address).value(); }

  std::optional<HeapInfo> heap_of(Address arena, Address inside) const {
    const auto heap = memory_.read<HeapInfo>(inside.align_down(heap_alignment));
    return heap && heap->arena == arena.value() && heap->size <= heap_alignment ? heap
                                                                                : std::nullopt;
  }

  void try_main_arena(Address main, const Layout& layout) {
    std::vector<Address> others;
    for (Address arena = main; (arena = Address(word(arena + layout.bins + next_arena))) != main;) {
      if (!heap_of(arena, arena) || others.size() == most_arenas) return;
      others.push_back(arena);
    }
    found_.main_arenas.push_back({main, main + layout.bins + arena_end});
    add_arena(main, layout, true);
    for (const Address arena : others) add_arena(arena, layout, false);
  }

  void add_arena(Address arena, const Layout& layout, bool is_main) {
    const Address bins = arena + layout.bins;
    const Address top(word(bins - top_before_bins));
    for (std::uint64_t index = 1; index <= layout.fast_bins; ++index) {
      found_.fast_bins.emplace_back(word(bins - top_before_bins - word_size * index));
    }
    // While a process has one thread, glibc takes no locks.
    const bool is_locked = memory_.read<int>(arena) != 0 || snapshot_.threads.size() == 1;
    const auto add = [&](AddressRange extent, Address first_chunk, Address top_chunk) {
      const Mapping* const mapping = find_mapping(snapshot_.map, extent.start);
      const bool is_sane = extent.contains(first_chunk) && mapping != nullptr && mapping->writable;
      if (is_sane)
        found_.segments.push_back(
            {extent, first_chunk, top_chunk, false, snapshot_.allocator_is_busy && is_locked});
      found_.is_complete &= is_sane;
    };
    if (is_main) {
      const std::uint64_t size = word(bins + system_memory);
      const Address end = top + (word(top + word_size) & ~7ULL);
      if (size != 0) add({end - size, end}, (end - size).align_up(chunk_header), top);
      return;
    }
    // The arena follows the header of its first heap.
    const Address first_heap = arena.align_down(heap_alignment);
    for (Address inside = top; inside;) {
      const Address start = inside.align_down(heap_alignment);
      const auto heap = heap_of(arena, start);
      if (!heap || found_.segments.size() >= most_segments) {
        found_.is_complete = false;
        return;
      }
      add({start, start + heap->size},
          start == first_heap ? (bins + arena_end).align_up(chunk_header)
                              : start + (arena - first_heap),
          inside == top ? top : Address());
      inside = Address(heap->previous);
    }
  }

  // Nothing lists these. Each starts on a page with a header that says so, which other data could
  // do by chance; so their count and size have to be those that malloc_par has on record.
  void add_mapped_chunks() {
    constexpr std::uint64_t is_mapped = 2;
    std::vector<AddressRange> known = snapshot_.globals.ranges();
    for (const GlibcSegment& segment : found_.segments) known.push_back(segment.extent);
    const RangeSet unexplained = snapshot_.occupied.without(RangeSet(std::move(known)));
    std::vector<GlibcSegment> chunks;
    std::uint64_t total = 0;
    Address page;
    for (const AddressRange range : unexplained.ranges()) {
      for (page = std::max(page, range.start.align_up(page_size)); page < range.end;) {
        const Mapping* const mapping = find_mapping(snapshot_.map, page);
        const bool may_hold_one = mapping != nullptr && mapping->inode == 0 && mapping->writable;
        const auto header =
            may_hold_one ? memory_.read<std::array<MachineWord, 2>>(page) : std::nullopt;
        const std::uint64_t stated = header ? (*header)[1] - is_mapped : 0;
        // Since 2.42 the size leaves out the header.
        const std::uint64_t size = stated % page_size == 0 ? stated : stated + sizeof *header;
        if (size == 0 || size % page_size != 0 || (*header)[0] != 0 ||
            !is_all_anonymous({page, page + size})) {
          page = page + page_size;
          continue;
        }
        chunks.push_back({{page, page + size}, page, {}, true});
        total += size;
        page = page + size;
      }
    }
    bool is_on_record = chunks.empty();
    for_each_data_word([&](Address /*address*/, ByteView rest) {
      // n_mmaps, three more ints, and mmapped_mem. Since 2.35 another int comes first.
      for (std::size_t first = 0; first < word_size; first += sizeof(int)) {
        const Address sum = Address(first + 4 * sizeof(int)).align_up(word_size);
        is_on_record |=
            static_cast<std::uint32_t>(MemoryWindow::word_at(rest, first)) == chunks.size() &&
            MemoryWindow::word_at(rest, sum.value()) == total;
      }
    });
    if (is_on_record) found_.segments.insert(found_.segments.end(), chunks.begin(), chunks.end());
    found_.is_complete &= is_on_record;
  }

  bool is_all_anonymous(AddressRange range) const {
    if (range.end < range.start) return false;
    for (Address next = range.start; next < range.end;) {
      const Mapping* const mapping = find_mapping(snapshot_.map, next);
      if (mapping == nullptr || mapping->inode != 0) return false;
      next = mapping->range.end;
    }
    return true;
  }

  const Snapshot& snapshot_;
  const MemoryReader& memory_;
  GlibcArenas found_;
};

}  // namespace

GlibcArenas find_glibc_arenas(const Snapshot& snapshot) {
  return ArenaFinder(snapshot).find();
}

}  // namespace heapspy
