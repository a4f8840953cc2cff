#include "scan/heaps/glibc/arenas.h"

#include <algorithm>
#include <array>
#include <optional>

#include "base_arch/registers.h"
#include "scan/memory_window.h"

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
  explicit ArenaFinder(const ProcessImage& image) : image_(image) {}

  GlibcArenas find() && {
    // The last bin is never used, and an empty bin's two links point just before it.
    for_each_data_word([&](Address address, ByteView rest) {
      const std::uint64_t empty = address.value() - chunk_header;
      if (MemoryWindow::word_at(rest, 0) != empty ||
          MemoryWindow::word_at(rest, word_size) != empty)
        return;
      for (const Layout& layout : layouts) try_main_arena(address - last_bin - layout.bins, layout);
    });
    if (found_.arenas.empty()) return {};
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
    for (const AddressRange range : image_.initialised_globals.ranges()) {
      const Address start = range.start.align_down(word_size);
      const Bytes data = image_.read_bytes(start, std::min(range.size(), largest) + look_ahead);
      for (std::size_t offset = 0; offset + look_ahead <= data.size(); offset += word_size) {
        visit(start + offset, ByteView(data).subspan(offset));
      }
    }
  }

  std::uint64_t word(Address address) const { return image_.read_pointer(address).value(); }

  std::optional<HeapInfo> heap_of(Address arena, Address inside) const {
    const auto heap = image_.read<HeapInfo>(inside.align_down(heap_alignment));
    return heap && heap->arena == arena.value() && heap->size <= heap_alignment ? heap
                                                                                : std::nullopt;
  }

  void try_main_arena(Address main, const Layout& layout) {
    std::vector<Address> others;
    for (Address arena = main; (arena = Address(word(arena + layout.bins + next_arena))) != main;) {
      if (!heap_of(arena, arena) || others.size() == most_arenas) return;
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
      main_start_ = find_main_start(bins);
      add(main_start_, main_start_.align_up(chunk_header), bins + system_memory);
      return;
    }
    // The arena follows the header of its first heap.
    const Address first_heap = arena.align_down(heap_alignment);
    for (Address inside(word(bins - top_before_bins)); inside;) {
      const Address start = inside.align_down(heap_alignment);
      const auto heap = heap_of(arena, start);
      if (!heap || found_.segments.size() >= most_segments) {
        found_.is_complete = false;
        return;
      }
      add(start,
          start == first_heap ? (bins + arena_end).align_up(chunk_header)
                              : start + (arena - first_heap),
          start + offsetof(HeapInfo, size));
      inside = Address(heap->previous);
    }
  }

  // Nothing lists these. Each starts on a page with a header that says so, which other data could
  // do by chance; so their count and size have to agree with what malloc_par has on record.
  void add_mapped_chunks() {
    std::vector<AddressRange> known = image_.globals.ranges();
    for (const GlibcSegment& segment : found_.segments) known.push_back(segment.extent);
    const RangeSet unexplained = image_.occupied.without(RangeSet(std::move(known)));
    std::vector<GlibcSegment> chunks;
    Address page;
    for (const AddressRange range : unexplained.ranges()) {
      for (page = std::max(page, range.start.align_up(page_size)); page < range.end;) {
        const std::uint64_t size = mapped_chunk_size(page);
        if (size != 0) chunks.push_back({{page, page + size}, page});
        page = page + std::max<std::uint64_t>(size, page_size);
      }
    }
    std::erase_if(chunks, [&](const GlibcSegment& chunk) {
      return image_.is_running && mapped_chunk_size(chunk.first_chunk) != chunk.extent.size();
    });
    if (are_on_record(chunks)) {
      found_.segments.insert(found_.segments.end(), chunks.begin(), chunks.end());
    } else {
      found_.is_complete = false;
    }
  }

  // 0 if none starts on this page.
  std::uint64_t mapped_chunk_size(Address page) const {
    const Mapping* const mapping = find_mapping(image_.map, page);
    if (mapping == nullptr || mapping->inode != 0 || !mapping->writable) return 0;
    const auto header = image_.read<std::array<MachineWord, 2>>(page);
    const std::uint64_t stated = header && (*header)[0] == 0 ? (*header)[1] - chunk_is_mapped : 0;
    // Since 2.42 the size leaves out the header.
    const std::uint64_t size = stated % page_size == 0 ? stated : stated + chunk_header;
    return size % page_size == 0 && is_all_anonymous({page, page + size}) ? size : 0;
  }

  // malloc_par has n_mmaps, three more ints, mmapped_mem, its peak, and the start of the brk heap.
  // Since 2.35 another int comes first.
  bool are_on_record(const std::vector<GlibcSegment>& chunks) {
    std::uint64_t total = 0;
    for (const GlibcSegment& chunk : chunks) total += chunk.extent.size();
    bool agree = chunks.empty();
    for_each_data_word([&](Address /*address*/, ByteView rest) {
      for (std::size_t first = 0; first < word_size; first += sizeof(int)) {
        const std::size_t sum = Address(first + 4 * sizeof(int)).align_up(word_size).value();
        const auto count = static_cast<std::uint32_t>(MemoryWindow::word_at(rest, first));
        const std::uint64_t bytes = MemoryWindow::word_at(rest, sum);
        agree |= count == chunks.size() && bytes == total;
        const bool is_the_record =
            main_start_ && MemoryWindow::word_at(rest, sum + word_size) >= bytes &&
            Address(MemoryWindow::word_at(rest, sum + 2 * word_size)) == main_start_;
        found_.is_map_stale |= image_.is_running && is_the_record && count >= chunks.size() &&
                               bytes > total && bytes % page_size == 0;
      }
    });
    return agree || found_.is_map_stale;
  }

  bool is_all_anonymous(AddressRange range) const {
    if (range.end < range.start) return false;
    for (Address next = range.start; next < range.end;) {
      const Mapping* const mapping = find_mapping(image_.map, next);
      if (mapping == nullptr || mapping->inode != 0) return false;
      next = mapping->range.end;
    }
    return true;
  }

  const ProcessImage& image_;
  Address main_start_;
  GlibcArenas found_;
};

}  // namespace

GlibcArenas find_glibc_arenas(const ProcessImage& image) {
  // A running process may be caught adding or removing a heap.
  constexpr int most_attempts = 4;
  for (int attempt = 1;; ++attempt) {
    GlibcArenas found = ArenaFinder(image).find();
    if (found.is_complete || !image.is_running || attempt == most_attempts) return found;
  }
}

}  // namespace heapspy
