#pragma once

#include <algorithm>

#include "base_arch/registers.h"
#include "scan/block_index.h"
#include "scan/glibc_chunks.h"
#include "scan/memory_window.h"

namespace heapspy {

// Finds whatever may be a pointer to a block. Too many can only hide a leak, and too few would
// invent one, so these all count:
//   - an aligned word that points anywhere into a block, whatever tag is in its top bits;
//   - a word at any alignment that points to a block's start, as in a packed structure;
//   - a block's first word, if it is the link of a free list that was not recognised.
// Each function calls visit(cell, where).
class PointerFinder {
 public:
  PointerFinder(const Snapshot& snapshot, const BlockIndex& index)
      : occupied_(snapshot.occupied), index_(index), window_(*snapshot.memory) {}

  // Those that start before `count`.
  template <typename Visit>
  void in_bytes(ByteView bytes, std::size_t count, Address address, bool may_hold_chunks,
                const Visit& visit) const {
    for (std::size_t offset = 0; offset < count && offset + word_size <= bytes.size();
         offset += word_size) {
      const std::uint64_t word = MemoryWindow::word_at(bytes, offset);
      if (const Address target(word & address_bits); is_near(target)) {
        const auto place = index_.find(target);
        if (place && is_block(index_.state(place->cell))) visit(place->cell, address + offset);
      }
      if (may_hold_chunks) if_start(Address(word) + chunk_header, address + offset, visit);
      if (offset + 2 * word_size > bytes.size()) continue;
#pragma GCC unroll 7
      for (std::size_t shift = 1; shift < word_size; ++shift) {
        if_start(Address(MemoryWindow::word_at(bytes, offset + shift)), address + offset, visit);
      }
    }
  }

  // All of the range can be read.
  template <typename Visit>
  void in_range(AddressRange range, bool may_hold_chunks, const Visit& visit) {
    constexpr std::size_t step = MemoryWindow::capacity - word_size;
    constexpr std::size_t piece = 256;
    for (Address from = range.start.align_up(word_size); from < range.end; from = from + step) {
      const ByteView bytes =
          window_.view(from, std::min<std::uint64_t>(range.end - from, step + word_size));
      const ByteView ahead(bytes.data(), bytes.size() + window_.after(bytes).size());
      for (std::size_t start = 0; start < std::min(bytes.size(), step); start += piece) {
        const std::size_t count = std::min({piece, bytes.size() - start, step - start});
        // After two neighbours, the next is probably wanted too.
        const bool goes_on = from + start - scanned_until_ <= chunk_header;
        streak_ = goes_on ? streak_ + 1 : 0;
        const std::size_t first = streak_ > 2 ? start + piece : start;
        const std::size_t end = streak_ >= 2 ? start + count + piece : start + count;
        for (std::size_t offset = first; offset < end; offset += word_size) prefetch(ahead, offset);
        in_bytes(bytes.subspan(start), count, from + start, may_hold_chunks, visit);
        scanned_until_ = from + start + count;
      }
    }
  }

  // About how many it would find, at far less cost. All of the range can be read.
  std::size_t estimate(AddressRange range) {
    const ByteView bytes = window_.view(range.start, range.size());
    std::size_t count = 0;
    for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size)
      count += is_near(Address(MemoryWindow::word_at(bytes, offset))) ? 1 : 0;
    return count;
  }

  template <typename Visit>
  void in_block(AddressRange contents, const Visit& visit) {
    // Blocks mostly come in order, so this seldom has to search.
    if (!recent_.contains(contents.start) || contents.end > recent_.end) {
      recent_ = {};
      occupied_.for_each_part_of({contents.start, contents.start + MemoryWindow::capacity * 4},
                                 [&](AddressRange part) {
                                   if (part.start == contents.start) recent_ = part;
                                 });
    }
    const std::uint64_t at_hand =
        std::min<std::uint64_t>({contents.size(), recent_.size(), MemoryWindow::capacity});
    if (at_hand >= word_size && contents.start + word_size <= recent_.end) {
      const ByteView bytes =
          window_.view(contents.start, std::min(at_hand, recent_.end - contents.start));
      const Address link = reveal_link(contents.start, MemoryWindow::word_at(bytes, 0));
      if_start(link, contents.start, visit);
      if_start(link + chunk_header, contents.start, visit);
    }
    if (contents.end <= recent_.end) {
      in_range(contents, false, visit);
    } else {
      occupied_.for_each_part_of(contents,
                                 [&](AddressRange part) { in_range(part, false, visit); });
    }
  }

 private:
  void prefetch(ByteView bytes, std::size_t offset) const {
    if (offset + word_size > bytes.size()) return;
    if (const Address target(MemoryWindow::word_at(bytes, offset) & address_bits); is_near(target))
      index_.prefetch(target);
  }

  bool is_near(Address address) const { return address - extent_.start < extent_.size(); }

  template <typename Visit>
  [[gnu::always_inline]] void if_start(Address target, Address where, const Visit& visit) const {
    if (!is_near(target) || target.value() % word_size != 0) [[likely]]
      return;
    if (const auto cell = index_.block_at(target)) visit(*cell, where);
  }

  const RangeSet& occupied_;
  const BlockIndex& index_;
  const AddressRange extent_ = index_.extent();
  MemoryWindow window_;
  Address scanned_until_;
  std::size_t streak_ = 0;
  AddressRange recent_;  // Occupied.
};

}  // namespace heapspy
