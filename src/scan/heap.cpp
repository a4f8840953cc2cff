#include "scan/heap.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base_arch/registers.h"
#include "scan/heaps/glibc/walker.h"
#include "scan/heaps/jemalloc/walker.h"
#include "scan/heaps/mimalloc/walker.h"
#include "scan/heaps/musl/walker.h"
#include "scan/heaps/pymalloc/walker.h"
#include "scan/heaps/tcmalloc/walker.h"
#include "scan/overlaps.h"

namespace heapspy {
namespace {

struct Extent {
  AddressRange range;
  HeapWalker* walker;
  std::size_t index;  // Among that walker's.
};

// Sorted, and none overlaps another. Of a pool and the blocks in it, the pool is kept.
std::vector<AddressRange> tracked_outside(const RangeSet& walked,
                                          std::span<const TrackedBlock> tracked) {
  std::vector<AddressRange> blocks;
  for (const TrackedBlock& block : tracked) {
    const AddressRange range{block.address, block.address + std::max<std::uint64_t>(block.size, 1)};
    if (range.start < range.end && walked.bytes_in(range) == 0) blocks.push_back(range);
  }
  drop_overlapping(blocks, std::identity());
  return blocks;
}

// False unless each of the extents can be walked; those that cannot are taken out of the list.
bool try_to_walk(Heap& heap, std::vector<Extent>& extents, std::span<const TrackedBlock> tracked,
                 const ScanProgress& progress) {
  std::vector<AddressRange> ranges;
  std::ranges::transform(extents, std::back_inserter(ranges), &Extent::range);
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
  const auto broken = std::erase_if(extents, [&](const Extent& extent) {
    const AddressRange range = extent.range;
    add_others_below(range.start);
    const std::uint64_t before = std::exchange(done, done + range.size());
    return !extent.walker->walk(extent.index, heap.index, gaps, [&](Address reached) {
      progress("walking the heap", static_cast<double>(before + (reached - range.start)) / total);
    });
  });
  if (broken != 0) return false;
  add_others_below(everywhere.end);
  for (const Heap::Part& part : heap.parts)
    std::ranges::copy(part.walker->finish(heap.index, progress),
                      std::back_inserter(heap.list_heads));
  std::ranges::copy(heap.records, std::back_inserter(ranges));
  heap.not_roots = RangeSet(std::move(ranges)).without(RangeSet(std::move(gaps)));
  return true;
}

// Those of the largest heap, after those of any that takes the small requests first.
std::vector<std::uint64_t> find_block_sizes(const Heap& heap) {
  std::vector<std::uint64_t> sizes;
  for (const bool is_first : {true, false}) {
    const auto part = std::ranges::find_if(heap.parts, [&](const Heap::Part& each) {
      return each.kind.stands_before_malloc == is_first;
    });
    if (part == heap.parts.end()) continue;
    for (const std::uint64_t size : part->walker->block_sizes()) {
      if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
    }
  }
  return sizes;
}

}  // namespace

std::span<const HeapKind> heap_kinds() {
  // glibc comes last, since it has to search all memory that is not known to be another's.
  static const std::array kinds = {jemalloc_heap, tcmalloc_heap, mimalloc_heap,
                                   musl_heap,     pymalloc_heap, glibc_heap};
  return kinds;
}

bool has_heap_walker(std::string_view allocator) {
  return std::ranges::count(heap_kinds(), allocator, &HeapKind::allocator) > 0;
}

std::vector<HeapKind> Heap::kinds() const {
  std::vector<HeapKind> found;
  std::ranges::copy_if(heap_kinds(), std::back_inserter(found), [&](const HeapKind& kind) {
    return std::ranges::any_of(parts,
                               [&](const Part& part) { return part.kind.find == kind.find; });
  });
  return found;
}

bool Heap::is_map_stale() const {
  return std::ranges::any_of(parts,
                             [](const Part& part) { return part.walker->layout().is_map_stale; });
}

const HeapWalker* Heap::walker_with_headers() const {
  const auto found = std::ranges::find_if(
      parts, [](const Part& part) { return part.walker->layout().rules.header_bytes != 0; });
  return found != parts.end() ? found->walker.get() : nullptr;
}

PointerRules Heap::rules() const {
  const HeapWalker* const walker = walker_with_headers();
  return walker != nullptr ? walker->layout().rules : PointerRules{};
}

Heap find_heap(const ProcessImage& image, std::span<const HeapKind> kinds) {
  Heap heap;
  std::vector<AddressRange> taken;
  std::multimap<std::uint64_t, Heap::Part, std::greater<>> by_size;
  for (const HeapKind& kind : kinds) {
    auto walker = kind.find(image, RangeSet(taken));
    if (!walker) continue;
    const HeapWalker::Layout& layout = walker->layout();
    std::uint64_t resident = 0;
    for (const AddressRange extent : layout.extents) resident += image.occupied.bytes_in(extent);
    std::ranges::copy(layout.records, std::back_inserter(heap.records));
    std::ranges::copy(layout.records, std::back_inserter(taken));
    std::ranges::copy(layout.extents, std::back_inserter(taken));
    by_size.emplace(resident, Heap::Part{kind, std::move(walker)});
  }
  for (auto& [resident, part] : by_size) heap.parts.push_back(std::move(part));
  return heap;
}

Heap walk_heap(Heap heap, std::span<const TrackedBlock> tracked, const ScanProgress& progress) {
  std::vector<Extent> extents;
  bool is_any_missing = false;
  for (const Heap::Part& part : heap.parts) {
    const HeapWalker::Layout& layout = part.walker->layout();
    if (layout.is_refused) continue;
    heap.is_complete = true;
    is_any_missing |= !layout.is_complete;
    for (std::size_t index = 0; index < layout.extents.size(); ++index)
      extents.push_back({layout.extents[index], part.walker.get(), index});
  }
  // One allocator may have been given a block of another's to work in. The outer one is kept.
  is_any_missing |=
      drop_overlapping(extents, [](const Extent& extent) { return extent.range; }) > 0;
  heap.is_complete &= !is_any_missing;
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
  census.block_sizes = find_block_sizes(heap);
  for (const AddressRange range : heap.walked.ranges()) {
    heap.not_roots.for_each_part_of(
        range, [&](AddressRange part) { census.resident_bytes += image.occupied.bytes_in(part); });
  }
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
