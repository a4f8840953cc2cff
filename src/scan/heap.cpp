#include "scan/heap.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base_arch/registers.h"
#include "scan/heaps/glibc/walker.h"
#include "scan/heaps/jemalloc/records.h"

namespace heapspy {
namespace {

// Sorted, and none overlaps another. Of a pool and the blocks in it, the pool is kept.
std::vector<AddressRange> tracked_outside(const RangeSet& walked,
                                          std::span<const TrackedBlock> tracked) {
  std::vector<AddressRange> blocks;
  for (const TrackedBlock& block : tracked) {
    const AddressRange range{block.address, block.address + std::max<std::uint64_t>(block.size, 1)};
    if (range.start < range.end && walked.bytes_in(range) == 0) blocks.push_back(range);
  }
  std::ranges::sort(blocks, {}, &AddressRange::start);
  Address end;
  std::erase_if(blocks, [&](AddressRange block) {
    if (block.start < end) return true;
    end = block.end;
    return false;
  });
  return blocks;
}

// False unless each of the extents can be walked; those that cannot are taken out of the list.
bool try_to_walk(Heap& heap, std::vector<std::size_t>& extents,
                 std::span<const TrackedBlock> tracked, const ScanProgress& progress) {
  const auto range_of = [&](std::size_t extent) { return heap.walker->layout().extents[extent]; };
  std::vector<AddressRange> ranges;
  std::ranges::transform(extents, std::back_inserter(ranges), range_of);
  heap.index = {};
  heap.walked = RangeSet(ranges);
  const auto total = static_cast<double>(heap.walked.bytes_in(everywhere));

  const std::vector<AddressRange> others = tracked_outside(heap.walked, tracked);
  auto next = others.begin();
  const auto add_others_below = [&](Address limit) {
    heap.index.begin_segment(0);
    for (; next != others.end() && next->start < limit; ++next) {
      heap.index.add(*next, CellState::unreached);
      ranges.push_back({next->start.align_up(word_size), next->end.align_down(word_size)});
    }
  };
  std::vector<AddressRange> gaps;
  std::uint64_t done = 0;
  const auto broken = std::erase_if(extents, [&](std::size_t extent) {
    const AddressRange range = range_of(extent);
    add_others_below(range.start);
    const std::uint64_t before = std::exchange(done, done + range.size());
    return !heap.walker->walk(extent, heap.index, gaps, [&](Address reached) {
      progress("walking the heap", static_cast<double>(before + (reached - range.start)) / total);
    });
  });
  if (broken != 0) return false;
  add_others_below(everywhere.end);
  if (heap.walker) heap.list_heads = heap.walker->finish(heap.index);
  std::ranges::copy(heap.records, std::back_inserter(ranges));
  heap.not_roots = RangeSet(std::move(ranges)).without(RangeSet(std::move(gaps)));
  return true;
}

}  // namespace

std::span<const HeapKind> heap_kinds() {
  return {&glibc_heap, 1};
}

bool has_heap_walker(std::string_view allocator) {
  return std::ranges::count(heap_kinds(), allocator, &HeapKind::allocator) > 0;
}

Heap find_heap(const ProcessImage& image) {
  Heap heap{.records = find_jemalloc_records(image)};
  for (const HeapKind& kind : heap_kinds()) {
    heap.walker = kind.find(image);
    if (!heap.walker) continue;
    heap.allocator = kind.allocator;
    std::ranges::copy(heap.walker->layout().records, std::back_inserter(heap.records));
    break;
  }
  return heap;
}

Heap walk_heap(Heap heap, std::span<const TrackedBlock> tracked, const ScanProgress& progress) {
  std::vector<std::size_t> extents(heap.walker ? heap.walker->layout().extents.size() : 0);
  std::iota(extents.begin(), extents.end(), 0);
  heap.is_complete = heap.walker && heap.walker->layout().is_complete;
  // A broken extent becomes ordinary memory: a root, in which only tracked blocks are judged.
  while (!try_to_walk(heap, extents, tracked, progress)) heap.is_complete = false;
  for (const TrackedBlock& block : tracked) {
    if (block.size % word_size != 0)
      heap.ragged_ends.push_back((block.address + block.size).align_down(word_size));
  }
  std::ranges::sort(heap.ragged_ends);
  return heap;
}

HeapCensus take_census(const ProcessImage& image, const Heap& heap) {
  HeapCensus census;
  for (const AddressRange range : heap.walked.ranges())
    census.resident_bytes += image.occupied.bytes_in(range);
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
          contents.size() < page_size ? contents.size() : image.occupied.bytes_in(contents);
    }
  });
  return census;
}

}  // namespace heapspy
