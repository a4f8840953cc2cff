#include "scan/glibc_chunks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace heapspy {

// A thread's cache is itself a chunk: a count for each bin, and then the head of each bin's list.
struct GlibcChunks::CacheLayout {
  std::size_t bins;
  std::size_t count_width;
  bool counts_room;  // Rather than chunks.
  std::uint64_t chunk_size =
      Address(bins * (count_width + word_size) + word_size).align_up(chunk_header).value();

  std::uint64_t head(ByteView cache, std::size_t bin) const {
    return MemoryWindow::word_at(cache, bins * count_width + word_size * bin);
  }
  std::uint64_t count(ByteView cache, std::size_t bin) const {
    return MemoryWindow::word_at(cache, bin * count_width) & ((1U << 8 * count_width) - 1);
  }
};

namespace {

constexpr std::uint64_t previous_in_use = 1;
constexpr std::uint64_t is_mapped = 2;
constexpr std::uint64_t flag_bits = 7;
constexpr std::uint64_t smallest_chunk = 2 * chunk_header;
constexpr std::size_t small_cache_bins = 64;

}  // namespace

bool GlibcChunks::walk(const GlibcSegment& segment, const std::function<void(Address)>& progress) {
  // A block may use the first word of the next chunk's header.
  index_.begin_segment(segment.is_mapped_chunk ? 0 : word_size);
  if (segment.is_mapped_chunk) {
    index_.add({segment.first_chunk + chunk_header, segment.extent.end}, CellState::unreached);
    return true;
  }
  if (!segment.may_be_changing && add_chunks(segment, progress)) return true;
  index_.drop_segment();
  return false;
}

bool GlibcChunks::add_chunks(const GlibcSegment& segment,
                             const std::function<void(Address)>& progress) {
  constexpr BlockIndex::Cell chunks_between_reports = 1 << 14;
  const Address end = segment.extent.end;
  if (!memory_.read<char>(end - 1) || end - segment.first_chunk < smallest_chunk) return false;
  std::uint64_t head = window_.word(segment.first_chunk + word_size);
  for (Address chunk = segment.first_chunk;;) {
    const std::uint64_t size = head & ~flag_bits;
    if (chunk == segment.top) {
      if (size != end - chunk || size < smallest_chunk) return false;
      index_.add({chunk + chunk_header, end}, CellState::free);
      return true;
    }
    if (size == 0 || size % chunk_header != 0 || size > end - chunk - chunk_header ||
        (head & is_mapped) != 0)
      return false;
    const Address block = chunk + chunk_header;
    note_if_like_a_cache(block, size);
    chunk = chunk + size;
    const ByteView next = window_.view(chunk, chunk_header);
    head = MemoryWindow::word_at(next, word_size);
    // An older heap ends with a fence post, and a chunk of no size.
    if (!segment.top && chunk + chunk_header == end) return head == previous_in_use;
    const bool is_in_use = (head & previous_in_use) != 0;
    if (size < smallest_chunk || (!is_in_use && MemoryWindow::word_at(next, 0) != size))
      return false;
    index_.add({block, block + size}, is_in_use ? CellState::unreached : CellState::free);
    if (index_.size() % chunks_between_reports == 0) progress(chunk);
  }
}

void GlibcChunks::note_if_like_a_cache(Address block, std::uint64_t chunk_size) {
  // Up to 2.29, up to 2.41, and since.
  static constexpr std::array<CacheLayout, 3> layouts = {
      {{64, 1, false}, {64, 2, false}, {76, 2, true}}};
  const auto* const layout = std::ranges::find(layouts, chunk_size, &CacheLayout::chunk_size);
  if (layout == layouts.end()) return;
  const ByteView cache = window_.view(block, chunk_size - word_size);
  bool holds_any = false;
  for (std::size_t bin = 0; bin < small_cache_bins; ++bin) {
    const std::uint64_t head = layout->head(cache, bin);
    if (head % chunk_header != 0 ||
        (!layout->counts_room && (head == 0) != (layout->count(cache, bin) == 0)))
      return;
    holds_any |= head != 0;
  }
  if (holds_any) candidates_.push_back({block, layout});
}

// A list of chunks of one size that ends properly. Its links point `link_bias` before the blocks.
std::optional<std::vector<BlockIndex::Cell>> GlibcChunks::follow(Address block,
                                                                 std::uint64_t link_bias) const {
  std::vector<BlockIndex::Cell> cells;
  std::uint64_t size = 0;
  for (auto cell = index_.block_at(block); cell;) {
    const std::uint64_t cell_size = index_.contents(*cell).size();
    // Brent's test for a cycle.
    const bool repeats = !cells.empty() && *cell == cells[std::bit_floor(cells.size()) - 1];
    if (repeats || (!cells.empty() && cell_size != size)) break;
    size = cell_size;
    cells.push_back(*cell);
    const std::uint64_t link = memory_.read<MachineWord>(block).value_or(1);
    if (link == 0 || !reveal_link(block, link)) return cells;
    block = reveal_link(block, link) + link_bias;
    if (cell = index_.block_at(block); !cell)
      cell = index_.block_at(block = Address(link) + link_bias);
  }
  return std::nullopt;
}

std::optional<std::vector<BlockIndex::Cell>> GlibcChunks::cached_in(
    const Candidate& candidate) const {
  const CacheLayout& layout = *candidate.layout;
  const Bytes cache = memory_.read_bytes(candidate.block, layout.chunk_size - word_size);
  if (cache.size() != layout.chunk_size - word_size) return std::nullopt;
  std::vector<BlockIndex::Cell> all;
  for (std::size_t bin = 0; bin < small_cache_bins; ++bin) {
    const Address head(layout.head(cache, bin));
    if (!head) continue;
    const auto first = index_.block_at(head);
    if (!first || index_.contents(*first).size() + word_size != smallest_chunk + chunk_header * bin)
      return std::nullopt;
    const auto list = follow(head, 0);
    // The second word of a cached block is a key, which catches double frees.
    if (!list || (layout.counts_room ? memory_.read<MachineWord>(head + word_size) == 0U
                                     : list->size() != layout.count(cache, bin))) {
      return std::nullopt;
    }
    all.insert(all.end(), list->begin(), list->end());
  }
  return all;
}

void GlibcChunks::mark_cached_as_free(std::span<const Address> fast_bins) {
  const auto mark = [this](const std::optional<std::vector<BlockIndex::Cell>>& cells) {
    if (!cells) return;
    for (const BlockIndex::Cell cell : *cells) index_.set_state(cell, CellState::free);
  };
  for (const Candidate& candidate : candidates_) mark(cached_in(candidate));
  for (const Address chunk : fast_bins) mark(follow(chunk + chunk_header, chunk_header));
}

}  // namespace heapspy
