#include "scan/heaps/glibc/caches.h"

#include <algorithm>
#include <array>
#include <bit>

namespace heapspy {
namespace {

constexpr std::size_t small_cache_bins = 64;

// Brent's test.
template <typename Member>
bool closes_cycle(const std::vector<Member>& list, Member next) {
  return !list.empty() && next == list[std::bit_floor(list.size()) - 1];
}

void add_cells(const std::vector<Address>& blocks, const BlockIndex& index,
               GlibcCaches::Cells& cells) {
  for (const Address block : blocks) {
    if (const auto cell = index.block_at(block)) cells.push_back(*cell);
  }
}

}  // namespace

// A count for each bin, and then the head of each bin's list.
struct GlibcCaches::Layout {
  std::size_t bins;
  std::size_t count_width;
  bool counts_room;  // Rather than chunks.
  std::uint64_t chunk_size =
      Address(bins * (count_width + word_size) + word_size).align_up(chunk_header).value();

  Address head(ByteView cache, std::size_t bin) const {
    return Address(MemoryWindow::word_at(cache, bins * count_width + word_size * bin));
  }
  // Since 2.42, each bin after the small ones takes the sizes that have one number of bits.
  static Sizes sizes_in(std::size_t bin) {
    if (bin < small_cache_bins) return {(2 + bin) * chunk_header, (2 + bin) * chunk_header};
    const std::uint64_t least = std::bit_floor((1 + small_cache_bins) * chunk_header)
                                << (bin - small_cache_bins);
    return {least, 2 * least - 1};
  }
  std::uint64_t count(ByteView cache, std::size_t bin) const {
    return MemoryWindow::word_at(cache, bin * count_width) & ((1U << 8 * count_width) - 1);
  }
  // What an empty bin has for its count.
  std::uint64_t count_of_empty_bin(ByteView cache) const {
    std::uint64_t most = 0;
    for (std::size_t bin = 0; counts_room && bin < bins; ++bin)
      most = std::max(most, count(cache, bin));
    return most;
  }
  std::uint64_t chunks_in(ByteView cache, std::size_t bin) const {
    return counts_room ? count_of_empty_bin(cache) - count(cache, bin) : count(cache, bin);
  }
};

void GlibcCaches::note_if_like_a_cache(Address block, std::uint64_t chunk_size,
                                       MemoryWindow& window) {
  // Up to 2.29, up to 2.41, and since.
  static constexpr std::array<Layout, 3> layouts = {
      {{64, 1, false}, {64, 2, false}, {76, 2, true}}};
  // A chunk gets the next size up if what is left of a free one is too small to use.
  const auto* const layout = std::ranges::find_if(layouts, [&](const Layout& each) {
    return chunk_size == each.chunk_size || chunk_size == each.chunk_size + chunk_header;
  });
  if (layout == layouts.end() || !window.try_view(block, chunk_size - word_size)) return;
  const ByteView cache = window.view(block, chunk_size - word_size);
  const std::uint64_t empty = layout->count_of_empty_bin(cache);
  int used_bins = 0;
  int odd_bins = 0;  // The thread may be changing one.
  for (std::size_t bin = 0; bin < layout->bins; ++bin) {
    const Address head = layout->head(cache, bin);
    if (head.value() % chunk_header != 0) return;
    odd_bins += !head != (layout->count(cache, bin) == empty) ? 1 : 0;
    used_bins += head ? 1 : 0;
  }
  if (used_bins > 0 && odd_bins <= (image_.is_running ? 4 : 0))
    candidates_.push_back({block, layout});
}

// A list of chunks of such sizes that ends properly. Its links point `link_bias` before the blocks.
std::optional<GlibcCaches::Blocks> GlibcCaches::follow(Address block, std::uint64_t link_bias,
                                                       Sizes sizes, Leap leap) const {
  MachineWord link = 0;
  const auto visit = [&](Address next) {
    const auto words = next.value() % chunk_header == 0 && heap_.contains(next)
                           ? image_.read<std::array<MachineWord, 2>>(next - word_size)
                           : std::nullopt;
    const std::uint64_t size = words ? (*words)[0] & ~chunk_flags : 0;
    if (!words || size < sizes.least || size > sizes.most) return false;
    block = next;
    link = (*words)[1];
    return true;
  };
  Blocks blocks;
  for (bool is_chunk = visit(block); is_chunk;) {
    if (closes_cycle(blocks, block)) break;
    blocks.push_back(block);
    const Address revealed = glibc_rules.reveal_link(block, link);
    if (link == 0 || !revealed) return blocks;
    const bool is_mixed = visit(revealed + link_bias);
    is_chunk = is_mixed || visit(Address(link) + link_bias);
    if (!is_chunk) break;
    PointerRules rules{.header_bytes = link_bias};
    if (is_mixed) rules.link_shift = glibc_rules.link_shift;
    if (const Address later = leap(block, rules); later != block) is_chunk = visit(later);
  }
  return std::nullopt;
}

std::optional<GlibcCaches::Blocks> GlibcCaches::in_bin(const Candidate& cache,
                                                       std::size_t bin) const {
  const Layout& layout = *cache.layout;
  for (int attempt = 0; attempt < attempts(); ++attempt) {
    const Bytes bins = image_.read_bytes(cache.block, layout.chunk_size - word_size);
    if (bins.size() != layout.chunk_size - word_size) break;
    const Address head = layout.head(bins, bin);
    if (!head) return Blocks();
    if (!heap_.contains(head)) break;
    auto list = follow(head, 0, Layout::sizes_in(bin),
                       [](Address block, const PointerRules& /*rules*/) { return block; });
    if (list && list->size() == layout.chunks_in(bins, bin)) return list;
  }
  return std::nullopt;
}

// Empty if it turns out to be some other block.
GlibcCaches::Blocks GlibcCaches::in_cache(const Candidate& cache) const {
  Bytes bins = image_.read_bytes(cache.block, cache.layout->chunk_size - word_size);
  bins.resize(cache.layout->chunk_size);
  Blocks all;
  for (std::size_t bin = 0; bin < cache.layout->bins; ++bin) {
    const auto list = cache.layout->head(bins, bin) ? in_bin(cache, bin) : Blocks();
    if (list) all.insert(all.end(), list->begin(), list->end());
    if (!list && !image_.is_running) return {};
  }
  return all;
}

// A fast bin has no limit. After a large table has been freed, it has millions of chunks.
std::optional<GlibcCaches::Cells> GlibcCaches::in_fast_bin(Address bin, const BlockIndex& index,
                                                           LongChains& chains) const {
  constexpr std::uint64_t largest_fast_block = 22 * word_size;
  const Address chunk = image_.read_pointer(bin);
  if (!heap_.contains(chunk)) return Cells();
  const std::uint64_t size = image_.read_pointer(chunk + word_size).value() & ~chunk_flags;
  Cells cells;
  const auto leap = [&](Address block, const PointerRules& rules) {
    chains.note_read();
    if (size - word_size > largest_fast_block ||
        !chains.knows({.most_size = largest_fast_block, .rules = rules}, size - word_size))
      return block;
    const std::optional<BlockIndex::Cell> first = index.block_at(block);
    if (!first) return block;
    BlockIndex::Cell cell = *first;
    for (; chains.next(cell) != LongChains::unknown; cell = chains.next(cell)) {
      if (closes_cycle(cells, cell)) return Address();
      cells.push_back(cell);
    }
    return index.contents(cell).start;
  };
  const auto blocks = follow(chunk + chunk_header, chunk_header, {size, size}, leap);
  if (!blocks) return std::nullopt;
  add_cells(*blocks, index, cells);
  return cells;
}

GlibcCaches::Cells GlibcCaches::cached_cells(const std::vector<Address>& fast_bins,
                                             const BlockIndex& index,
                                             const ScanProgress& progress) const {
  Cells all;
  for (const Candidate& cache : candidates_) add_cells(in_cache(cache), index, all);
  LongChains chains(image_, index, progress);
  for (const Address bin : fast_bins) {
    for (int attempt = 0; attempt < attempts(); ++attempt) {
      if (const auto cells = in_fast_bin(bin, index, chains)) {
        all.insert(all.end(), cells->begin(), cells->end());
        break;
      }
      chains.forget();
    }
  }
  return all;
}

}  // namespace heapspy
