#include "scan/heaps/slabs/walker.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base_arch/registers.h"

namespace heapspy {
namespace {

class SlabWalker final : public HeapWalker {
 public:
  SlabWalker(const ProcessImage& image, SlabHeap heap, FindOwnLosses find_own_losses)
      : image_(image), heap_(std::move(heap)), find_own_losses_(std::move(find_own_losses)) {
    layout_.records = std::move(heap_.records);
    const bool has_doubts = heap_.broken_records > 0 || heap_.has_skipped_records;
    layout_.is_refused =
        heap_.is_unknown || (has_doubts && heap_.slabs.size() <= heap_.broken_records);
    if (layout_.is_refused) {
      heap_ = {};
      return;
    }
    // In a running process, one record may have been read before a change and the other after it.
    const bool is_claimed_twice = leave_out_overlaps();
    layout_.is_complete = heap_.broken_records == 0 && (image.is_running || !is_claimed_twice);
    layout_.extents = RangeSet(std::move(heap_.regions)).without(left_out_).ranges();
    for (const Address block : heap_.own_blocks) {
      if (const auto slot = slot_of(block)) layout_.records.push_back(*slot);
    }
    std::ranges::sort(heap_.maybe_cached);
  }

  const Layout& layout() const override { return layout_; }

  bool walk(std::size_t extent, BlockIndex& index, std::vector<AddressRange>& gaps,
            const Progress& progress) override {
    const AddressRange range = layout_.extents.at(extent);
    index.begin_segment(heap_.overhead);
    Address done = range.start;
    for (auto slab = first_slab_after(done); slab != heap_.slabs.end() && slab->first < range.end;
         ++slab) {
      add_unused({done, slab->first}, index);
      add_slots(*slab, index, gaps);
      done = slab->range().end;
      if ((slab - heap_.slabs.begin()) % 64 == 0) progress(done);
    }
    add_unused({done, range.end}, index);
    return true;
  }

  std::vector<Address> finish(BlockIndex& index, const ScanProgress& /*progress*/) override {
    for (const Address block : heap_.cached) {
      if (const auto cell = index.block_at(block)) index.set_state(*cell, CellState::free);
    }
    for (const Address block : heap_.own_blocks) {
      if (const auto place = index.find(block)) index.set_state(place->cell, CellState::outside);
    }
    std::vector<Address> held = std::move(heap_.held);
    heap_ = {};
    if (find_own_losses_) std::ranges::copy(find_own_losses_(index), std::back_inserter(held));
    return held;
  }

  std::vector<std::uint64_t> block_sizes() const override { return {sizes_.begin(), sizes_.end()}; }

 private:
  using Slab = SlabHeap::Slab;

  // The first that ends beyond the address.
  std::vector<Slab>::const_iterator first_slab_after(Address address) const {
    return std::ranges::upper_bound(heap_.slabs, address, {},
                                    [](const Slab& slab) { return slab.range().end; });
  }

  std::optional<AddressRange> slot_of(Address address) const {
    const auto slab = first_slab_after(address);
    if (slab == heap_.slabs.end() || !slab->range().contains(address)) return std::nullopt;
    const Address start = address - (address - slab->first) % slab->slot_size;
    return AddressRange{start, start + slab->slot_size};
  }

  // Afterwards each slab lies within one extent. Returns whether any overlapped another.
  bool leave_out_overlaps() {
    std::ranges::sort(heap_.slabs, {}, &Slab::first);
    const std::size_t before = heap_.left_out.size();
    Address end;
    for (const Slab& slab : heap_.slabs) {
      if (slab.first < end) heap_.left_out.push_back(slab.range());
      end = std::max(end, slab.range().end);
    }
    const bool overlaps = heap_.left_out.size() > before;
    const RangeSet trusted = RangeSet(heap_.regions).without(RangeSet(heap_.left_out));
    std::erase_if(heap_.slabs, [&](const Slab& slab) {
      if (trusted.end_of_run(slab.first) >= slab.range().end) return false;
      heap_.left_out.push_back(slab.range());
      return true;
    });
    left_out_ = RangeSet(std::move(heap_.left_out));
    return overlaps;
  }

  // Less than a page is padding. Of more, what has been given back costs nothing and is not kept.
  void add_unused(AddressRange range, BlockIndex& index) const {
    if (range.size() < page_size) return;
    image_.occupied.for_each_part_of(range, [&](AddressRange part) {
      if (part.size() > heap_.overhead) index.add(part, CellState::free);
    });
  }

  void add_slots(const Slab& slab, BlockIndex& index, std::vector<AddressRange>& gaps) {
    const auto is_free = [&](std::uint32_t slot) { return heap_.is_free[slab.first_bit + slot]; };
    for (std::uint32_t slot = 0; slot < slab.slot_count;) {
      const Address start = slab.first + slot * slab.slot_size;
      if (is_free(slot)) {
        while (slot < slab.slot_count && is_free(slot)) ++slot;
        index.add({start, slab.first + slot * slab.slot_size}, CellState::free);
        continue;
      }
      ++slot;
      const AddressRange whole{start, start + slab.slot_size};
      const AddressRange block =
          heap_.block_in_slot != nullptr ? heap_.block_in_slot(window_, whole) : whole;
      if (block.start < block.end && !std::ranges::binary_search(heap_.maybe_cached, start)) {
        index.add(block, CellState::unreached);
        note_size(block.size() - heap_.overhead);
      } else {
        gaps.push_back(whole);
      }
    }
  }

  void note_size(std::uint64_t size) {
    constexpr std::size_t most_sizes = 256;
    if (std::exchange(last_size_, size) == size) return;
    sizes_.insert(size);
    if (sizes_.size() > most_sizes) sizes_.erase(std::prev(sizes_.end()));
  }

  const ProcessImage& image_;
  SlabHeap heap_;
  FindOwnLosses find_own_losses_;
  Layout layout_;
  RangeSet left_out_;
  MemoryWindow window_{image_};
  std::set<std::uint64_t> sizes_;
  std::uint64_t last_size_ = 0;
};

}  // namespace

std::unique_ptr<HeapWalker> make_slab_walker(SlabSurvey&& survey, FindOwnLosses find_own_losses) {
  return std::make_unique<SlabWalker>(survey.image, std::move(survey.heap),
                                      std::move(find_own_losses));
}

}  // namespace heapspy
