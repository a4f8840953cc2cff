#include "scan/heaps/glibc/arenas.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base_arch/registers.h"
#include "scan/heaps/glibc/data_words.h"
#include "scan/heaps/glibc/mapped_chunks.h"
#include "scan/heaps/glibc/pieces.h"
#include "scan/memory_window.h"
#include "scan/overlaps.h"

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

// A thread arena's heaps are aligned to their largest size, and start with these words. With
// glibc.malloc.hugetlb, that size is four huge pages.
constexpr std::array<std::uint64_t, 3> heap_alignments = {word_size == 8 ? 64 << 20 : 1 << 20,
                                                          4 * (2ULL << 20), 4 * (1ULL << 30)};
struct HeapInfo {
  MachineWord arena;
  MachineWord previous;
  MachineWord size;
  MachineWord usable_size;
};

constexpr std::size_t most_arenas = 1 << 14;
constexpr std::size_t most_segments = 1 << 20;

class ArenaFinder {
 public:
  ArenaFinder(const ProcessImage& image, const RangeSet& taken) : image_(image), taken_(taken) {}

  GlibcArenas find() && {
    // The last bin is never used, and an empty bin's two links point just before it.
    for_each_data_word(image_, [&](Address address, ByteView rest) {
      const std::uint64_t empty = address.value() - chunk_header;
      if (MemoryWindow::word_at(rest, 0) != empty ||
          MemoryWindow::word_at(rest, word_size) != empty)
        return;
      for (const Layout& layout : layouts) try_main_arena(address - last_bin - layout.bins, layout);
    });
    if (found_.arenas.empty()) return find_unused_arena();
    if (scattered_) add_scattered_heap(*scattered_);
    add_mapped_chunks();
    const auto extent_of = [](const GlibcSegment& segment) { return segment.extent; };
    found_.is_complete &= drop_overlapping(found_.segments, extent_of) == 0;
    return std::move(found_);
  }

 private:
  // A main heap that is not contiguous.
  struct Scattered {
    Address start;  // If it were.
    std::uint64_t size;
    bool may_be_changing;
  };

  std::uint64_t word(Address address) const { return image_.read_pointer(address).value(); }

  // The start of the arena's heap that has this address, or null.
  Address heap_of(Address arena, Address inside) const {
    for (const std::uint64_t alignment : heap_alignments) {
      const Address start = inside.align_down(alignment);
      const Mapping* const mapping = find_mapping(image_.map, start);
      // A heap that is newer than the map is read. An untouched huge page must not be.
      if (mapping != nullptr && mapping->inode != 0 && !image_.occupied.contains(start)) continue;
      const auto heap = image_.read<HeapInfo>(start);
      if (heap && heap->arena == arena.value() && heap->size <= alignment &&
          inside - start < std::max<std::uint64_t>(heap->size, heap->usable_size))
        return start;
    }
    return {};
  }

  // Until the first allocation, the main arena is all zeros but for its link to itself and a count
  // of one thread.
  GlibcArenas find_unused_arena() const {
    GlibcArenas found;
    for_each_data_word(image_, [&](Address address, ByteView rest) {
      if (MemoryWindow::word_at(rest, 2 * word_size) != 1) return;
      const Address arena(MemoryWindow::word_at(rest, 0));
      for (const Layout& layout : layouts) {
        if (arena + layout.bins + next_arena != address) continue;
        const Bytes fields = image_.read_bytes(arena, address - arena);
        if (!fields.empty() && std::ranges::count(fields, 0) == std::ssize(fields))
          found.arenas.push_back({arena, arena + layout.bins + arena_end});
      }
    });
    return found;
  }

  void try_main_arena(Address main, const Layout& layout) {
    std::vector<Address> others;
    for (Address arena = main; (arena = Address(word(arena + layout.bins + next_arena))) != main;) {
      // With a wrong layout this is any pointer, and a read near it could touch an unused page.
      const bool follows_header = arena.value() % std::ranges::min(heap_alignments) < page_size;
      if (!follows_header || !heap_of(arena, arena) || others.size() == most_arenas) return;
      others.push_back(arena);
    }
    add_arena(main, layout, true);
    for (const Address arena : others) add_arena(arena, layout, false);
  }

  // The top chunk ends the heap, on a page boundary. In a running process, what was the top chunk a
  // moment ago may have been split, so its successors are followed there.
  Address guess_main_start(Address bins) const {
    constexpr int most_steps = 1 << 14;
    const std::uint64_t size = word(bins + system_memory);
    MemoryWindow window(image_);
    Address chunk(word(bins - top_before_bins));
    for (int step = 0; step < most_steps && window.try_view(chunk, chunk_header); ++step) {
      const std::uint64_t length = window.word(chunk + word_size) & ~chunk_flags;
      if (length == 0 || length > size) break;
      chunk = chunk + length;
      if (chunk.value() % page_size == 0) return chunk - size;
    }
    return {};
  }

  Address find_main_start(Address bins) const {
    constexpr int most_guesses = 64;
    std::vector<Address> guesses;
    for (int count = 0; count < most_guesses; ++count) {
      const Address guess = guesses.emplace_back(guess_main_start(bins));
      if (guess && std::ranges::count(guesses, guess) == 3) return guess;
    }
    return {};
  }

  void add_arena(Address arena, const Layout& layout, bool is_main) {
    const Address bins = arena + layout.bins;
    found_.arenas.push_back({arena, bins + arena_end});
    for (std::uint64_t index = 1; index <= layout.fast_bins; ++index)
      found_.fast_bins.push_back(bins - top_before_bins - word_size * index);
    // While a process has one thread, glibc takes no locks.
    const bool is_locked = image_.read<int>(arena) != 0 || image_.threads.size() == 1;
    const auto add = [&](Address start, Address first_chunk, Address size_field) {
      const AddressRange extent{start, start + word(size_field)};
      const Mapping* const mapping = find_mapping(image_.map, start);
      const bool is_sane = extent.contains(first_chunk) && mapping != nullptr && mapping->writable;
      if (is_sane)
        found_.segments.push_back(
            {extent, first_chunk, size_field, image_.allocator_is_busy && is_locked});
      const bool is_new = !is_sane && image_.is_running && !is_main;
      found_.is_map_stale |= is_new;
      found_.is_complete &= is_sane || is_new;
    };
    if (is_main) {
      if (word(bins + system_memory) == 0) return;
      constexpr int not_contiguous = 2;
      const Address start = find_main_start(bins);
      if ((image_.read<int>(arena + sizeof(int)).value_or(0) & not_contiguous) != 0) {
        scattered_ = {start, word(bins + system_memory), image_.allocator_is_busy && is_locked};
      } else {
        main_starts_ = {start};
        add(start, start.align_up(chunk_header), bins + system_memory);
      }
      return;
    }
    // The arena follows the header of its first heap.
    const Address first_heap = heap_of(arena, arena);
    for (Address inside(word(bins - top_before_bins)); inside;) {
      const Address start = heap_of(arena, inside);
      if (!start || found_.segments.size() >= most_segments) {
        found_.is_complete = false;
        return;
      }
      add(start,
          start == first_heap ? (bins + arena_end).align_up(chunk_header)
                              : start + (arena - first_heap),
          start + offsetof(HeapInfo, size));
      inside = image_.read_pointer(start + offsetof(HeapInfo, previous));
    }
  }

  RangeSet unexplained_memory() const {
    std::vector<AddressRange> known = image_.globals.ranges();
    for (const GlibcSegment& segment : found_.segments) known.push_back(segment.extent);
    return image_.occupied.without(RangeSet(std::move(known))).without(taken_);
  }

  // Its pieces have to add up to the size that the arena has on record.
  void add_scattered_heap(const Scattered& heap) {
    const RangeSet memory = unexplained_memory();
    // In a static program the first does not start on a page, and malloc_par says where.
    std::vector<Address> hints;
    for_each_data_word(image_, [&](Address /*address*/, ByteView rest) {
      const Address hint(MemoryWindow::word_at(rest, 0));
      if (memory.contains(hint)) hints.push_back(hint);
    });
    std::ranges::sort(hints);
    const Address top_end = heap.start + heap.size;
    const std::vector<AddressRange> pieces = find_pieces(image_, memory, hints, top_end);
    const bool lacks_newest =
        image_.is_running && std::ranges::count(pieces, top_end, &AddressRange::end) == 0;
    const std::uint64_t total = RangeSet(pieces).bytes_in(everywhere);
    if (!heap.start || (lacks_newest ? total >= heap.size : total != heap.size)) {
      found_.is_complete = false;
      return;
    }
    found_.is_map_stale |= lacks_newest;
    for (const AddressRange piece : pieces) {
      main_starts_.push_back(piece.start);
      found_.segments.push_back(
          {piece, piece.start.align_up(chunk_header), Address(), heap.may_be_changing});
    }
  }

  void add_mapped_chunks() {
    using enum MappedChunks::Agreement;
    const auto [chunks, agreement] =
        find_mapped_chunks(image_, unexplained_memory(), found_.arenas.front(), main_starts_);
    found_.is_map_stale |= agreement == partial;
    if (agreement == full || found_.is_map_stale) {
      found_.segments.insert(found_.segments.end(), chunks.begin(), chunks.end());
    } else {
      found_.is_complete = false;
    }
  }

  const ProcessImage& image_;
  const RangeSet& taken_;
  std::optional<Scattered> scattered_;
  std::vector<Address> main_starts_;  // Of each piece of the main heap, in order.
  GlibcArenas found_;
};

}  // namespace

GlibcArenas find_glibc_arenas(const ProcessImage& image, const RangeSet& taken) {
  // A running process may be caught adding or removing a heap.
  constexpr int most_attempts = 4;
  for (int attempt = 1;; ++attempt) {
    GlibcArenas found = ArenaFinder(image, taken).find();
    if (found.is_complete || !image.is_running || attempt == most_attempts) return found;
  }
}

}  // namespace heapspy
