#pragma once

#include <algorithm>
#include <bitset>
#include <memory>

#include "scan/block_index.h"

namespace heapspy {

// Tells at little cost whether an address may lie in one of the blocks that are wanted. Copies
// share their table.
class TargetFilter {
 public:
  // The unreached blocks.
  explicit TargetFilter(const BlockIndex& index)
      : TargetFilter(index, [&](BlockIndex::Cell cell) {
          return index.state(cell) == CellState::unreached;
        }) {}
  TargetFilter(const BlockIndex& index, const auto& is_wanted) : extent_(index.extent()) {
    const auto bits = std::make_shared<Bits>();
    std::uint64_t next = 0;
    index.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
      const std::uint64_t last = contents.end.value() >> shift;
      if (last < next || !is_wanted(cell)) return;
      const std::uint64_t first = contents.start.value() >> shift;
      for (std::uint64_t bit = first; bit <= std::min(last, first + bit_count); ++bit)
        bits->pages[bit % bit_count] = true;
      for (std::uint64_t region = first / bit_count; region <= last / bit_count; ++region)
        bits->regions[region % region_count] = true;
      next = last + 1;
    });
    bits_ = bits;
  }

  [[gnu::always_inline]] bool may_hit(Address address) const {
    const std::uint64_t page = address.value() >> shift;
    return bits_->regions[page / bit_count % region_count] &&
           address - extent_.start < extent_.size() && bits_->pages[page % bit_count];
  }

 private:
  // A bit for each 4 KiB, modulo 4 GiB. It takes 128 KiB, and so stays in the processor's cache.
  static constexpr unsigned shift = 12;
  static constexpr std::uint64_t bit_count = 1 << 20;
  // And one for each 4 GiB, since letters make addresses between the heap and the mappings.
  static constexpr std::uint64_t region_count = 1 << 16;
  struct Bits {
    std::bitset<bit_count> pages;
    std::bitset<region_count> regions;
  };

  AddressRange extent_;
  std::shared_ptr<const Bits> bits_;
};

}  // namespace heapspy
