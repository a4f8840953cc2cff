#include "scan/heap.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base_arch/registers.h"
#include "scan/glibc_chunks.h"

namespace heapspy {
namespace {

// Sorted, and none overlaps another. Of a pool and the blocks in it, the pool is kept.
std::vector<AddressRange> tracked_outside(const RangeSet& walked, const TrackedBlocks& tracked) {
  std::vector<AddressRange> blocks;
  tracked([&](const TrackedBlock& block) {
    const AddressRange range{block.address, block.address + std::max<std::uint64_t>(block.size, 1)};
    if (range.start < range.end && walked.bytes_in(range) == 0) blocks.push_back(range);
  });
  std::ranges::sort(blocks, {}, &AddressRange::start);
  Address end;
  std::erase_if(blocks, [&](AddressRange block) {
    if (block.start < end) return true;
    end = block.end;
    return false;
  });
  return blocks;
}

HeapCensus take_census(const Snapshot& snapshot, const Heap& heap) {
  HeapCensus census;
  for (const AddressRange range : heap.walked.ranges())
    census.resident_bytes += snapshot.occupied.bytes_in(range);
  auto segment = heap.walked.ranges().begin();
  heap.index.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
    while (segment != heap.walked.ranges().end() && segment->end <= contents.start) ++segment;
    if (segment == heap.walked.ranges().end() || !segment->contains(contents.start)) return;
    if (is_block(heap.index.state(cell))) {
      ++census.in_use_blocks;
      census.in_use_bytes += contents.size();
      census.in_use_by_class.at(size_class_of(contents.size())) += contents.size();
    } else if (heap.index.state(cell) == CellState::free) {
      census.free_bytes += contents.size();
      census.resident_free_bytes +=
          contents.size() < page_size ? contents.size() : snapshot.occupied.bytes_in(contents);
    }
  });
  return census;
}

// Empty unless each segment can be walked; those that cannot are taken out of the list.
std::optional<Heap> try_to_walk(const Snapshot& snapshot, GlibcArenas& arenas,
                                const TrackedBlocks& tracked, const ScanProgress& progress) {
  Heap heap;
  std::vector<AddressRange> ranges;
  double total = 0;
  for (const GlibcSegment& segment : arenas.segments) {
    ranges.push_back(segment.extent);
    total += static_cast<double>(segment.extent.size());
  }
  heap.walked = RangeSet(ranges);

  const std::vector<AddressRange> others = tracked_outside(heap.walked, tracked);
  auto next = others.begin();
  const auto add_others_below = [&](Address limit) {
    heap.index.begin_segment(0);
    for (; next != others.end() && next->start < limit; ++next) {
      heap.index.add(*next, CellState::unreached);
      ranges.push_back({next->start.align_up(word_size), next->end.align_down(word_size)});
    }
  };
  GlibcChunks chunks(snapshot, heap.index);
  double done = 0;
  const auto broken = std::erase_if(arenas.segments, [&](const GlibcSegment& segment) {
    add_others_below(segment.extent.start);
    const double before = std::exchange(done, done + static_cast<double>(segment.extent.size()));
    return !chunks.walk(segment, [&](Address reached) {
      progress("walking the heap",
               (before + static_cast<double>(reached - segment.extent.start)) / total);
    });
  });
  if (broken != 0) return std::nullopt;
  add_others_below(Address(~0ULL));
  chunks.mark_cached_as_free(arenas.fast_bins);
  ranges.insert(ranges.end(), arenas.main_arenas.begin(), arenas.main_arenas.end());
  heap.not_roots = RangeSet(std::move(ranges));
  return heap;
}

}  // namespace

Heap walk_heap(const Snapshot& snapshot, const TrackedBlocks& tracked,
               const ScanProgress& progress) {
  GlibcArenas arenas = find_glibc_arenas(snapshot);
  std::optional<Heap> heap;
  // A broken segment becomes ordinary memory: a root, in which only tracked blocks are judged.
  while (!(heap = try_to_walk(snapshot, arenas, tracked, progress))) arenas.is_complete = false;
  heap->fast_bins = std::move(arenas.fast_bins);
  heap->is_glibc = !arenas.main_arenas.empty();
  heap->is_complete = arenas.is_complete;
  heap->census = take_census(snapshot, *heap);
  return std::move(*heap);
}

}  // namespace heapspy
