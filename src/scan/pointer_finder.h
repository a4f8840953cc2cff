#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstring>
#include <memory>
#include <optional>

#include "base_arch/registers.h"
#include "scan/granule_set.h"
#include "scan/heap.h"
#include "scan/memory_window.h"

namespace heapspy {

// Finds whatever may be a pointer to a block. Too many can only hide a leak, and too few would
// invent one, so these all count:
//   - an aligned word that points anywhere into a block, whatever tag is in its top bits;
//   - a word at any alignment that points to a block's start, as in a packed structure;
//   - 32 bits that are the address of a block's start, as in GLib's tables when the heap is low;
//   - a Python int whose value is the address of a block's start, as ctypes gives for a handle;
//   - a block's first word, if it is the link of a free list that was not recognised.
// The links of Python's garbage collector do not.
// Each function calls visit(cell, where). Only the blocks that are wanted when it is made are sure
// to be found: by default, the unreached ones.
class PointerFinder {
 public:
  PointerFinder(const ProcessImage& image, const Heap& heap)
      : PointerFinder(image, heap, [&](BlockIndex::Cell cell) {
          return heap.index.state(cell) == CellState::unreached;
        }) {}
  PointerFinder(const ProcessImage& image, const Heap& heap, const auto& is_wanted)
      : occupied_(image.occupied),
        index_(heap.index),
        ragged_ends_(heap.ragged_ends),
        rules_(heap.rules()),
        python_(heap.python.get()),
        has_python_ints_(word_size == 8 && image.python),
        running_heap_(image.is_running ? heap.walker_with_headers() : nullptr),
        window_(image) {
    index_.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
      if (!is_wanted(cell)) return;
      const std::uint64_t first = contents.start.value() >> filter_shift;
      const std::uint64_t last =
          std::min(contents.end.value() >> filter_shift, first + filter_bits);
      for (std::uint64_t bit = first; bit <= last; ++bit) (*filter_)[bit % filter_bits] = true;
    });
  }

  // While this is on, a block that has been reached is found at most once more. Where nearly every
  // word is a pointer, that spares most searches of the index.
  void pass_over_reached(bool is_on) {
    reached_ = is_on ? std::optional<GranuleSet>(extent_) : std::nullopt;
  }

  // For a word that may be the first of its block.
  template <typename Visit>
  void in_link(std::uint64_t word, Address where, const Visit& visit) const {
    const Address link = rules_.reveal_link(where, word);
    if_start(link, where, visit);
    if_start(link + rules_.header_bytes, where, visit);
  }

  // Those that start before `count`. After the bytes, `slack` more can be read, but do not count.
  template <typename Visit>
  void in_bytes(ByteView bytes, std::size_t count, Address address, bool may_hold_chunks,
                const Visit& visit, std::size_t slack = 0) const {
    constexpr std::size_t pair = 2 * word_size;
    const Sieve sieve = sieve_;
    for (std::size_t offset = 0; offset < count; offset += pair) {
      const bool can_sift = word_size == 8 && offset + pair + word_size <= bytes.size() + slack;
      const auto [first, second] = can_sift ? sieve.sift(&bytes[offset]) : Sieve::everything;
      if (first != 0) in_word(bytes, offset, first, address, may_hold_chunks, visit);
      if (second != 0 && offset + word_size < count)
        in_word(bytes, offset + word_size, second, address, may_hold_chunks, visit);
    }
    if (word_size == 8 && extent_.start.value() <= UINT32_MAX)
      in_half_words(bytes.first(std::min(count, bytes.size())), address, visit);
    if (has_python_ints_)
      in_python_ints(bytes.first(std::min(count, bytes.size())), address, visit);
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
        const bool goes_on = from + start - scanned_until_ <= rules_.header_bytes;
        streak_ = goes_on ? streak_ + 1 : 0;
        const std::size_t first = streak_ > 2 ? start + piece : start;
        const std::size_t end = streak_ >= 2 ? start + count + piece : start + count;
        // After some pieces without a pointer, the next probably has none.
        if (++barren_pieces_ < 16) {
          for (std::size_t offset = first; offset < end; offset += word_size)
            prefetch(ahead, offset);
        }
        const auto found = [&](BlockIndex::Cell cell, Address where) {
          barren_pieces_ = 0;
          visit(cell, where);
        };
        in_bytes(bytes.subspan(start), count, from + start, may_hold_chunks, found,
                 ahead.size() - bytes.size());
        scanned_until_ = from + start + count;
      }
    }
  }

  // While a pointer in a block is being visited: where it points, if it is an aligned word.
  Address target_at(Address where) {
    return Address(window_.holds(where, word_size) ? window_.word(where) & address_bits : 0);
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
      in_link(MemoryWindow::word_at(bytes, 0), contents.start, visit);
    }
    if (contents.end <= recent_.end) {
      in_range(contents, false, visit);
    } else {
      occupied_.for_each_part_of(contents,
                                 [&](AddressRange part) { in_range(part, false, visit); });
    }
  }

 private:
  // A bit for each 4 KiB, modulo 4 GiB. It takes 128 KiB, and so stays in the processor's cache.
  static constexpr unsigned filter_shift = 12;
  static constexpr std::uint64_t filter_bits = 1 << 20;
  using Filter = std::bitset<filter_bits>;

  void prefetch(ByteView bytes, std::size_t offset) const {
    if (offset + word_size > bytes.size()) return;
    if (const Address target(MemoryWindow::word_at(bytes, offset) & address_bits); is_near(target))
      index_.prefetch(target);
  }

  // Tests 16 offsets at once, by the top bytes that a 64-bit pointer into the extent has.
  struct Sieve {
    using Lanes [[gnu::vector_size(16)]] = std::uint8_t;
    // For each of two words, a byte for each shift: zero if no pointer starts there.
    using Result = std::array<std::uint64_t, 2>;
    static constexpr Result everything = {~0ULL, ~0ULL};

    explicit Sieve(AddressRange extent)
        : lowest(Lanes{} + static_cast<std::uint8_t>(extent.start.value() >> 40)),
          span(Lanes{} + static_cast<std::uint8_t>(extent.end.value() >> 40) - lowest) {}

    Result sift(const std::uint8_t* start) const {
      constexpr Lanes unaligned = {0, 255, 255, 255, 255, 255, 255, 255,
                                   0, 255, 255, 255, 255, 255, 255, 255};
      const auto byte = [start](int index) {
        Lanes lanes;
        std::memcpy(&lanes, start + index, sizeof lanes);
        return lanes;
      };
      const Lanes top = byte(5) & static_cast<std::uint8_t>(std::uint64_t{address_bits} >> 40);
      return std::bit_cast<Result>((((byte(7) | byte(6)) & unaligned) == 0) &
                                   (top - lowest <= span) &
                                   ((top | byte(4) | byte(3) | byte(2)) != 0));
    }

    Lanes lowest;
    Lanes span;
  };

  template <typename Visit>
  [[gnu::always_inline]] void in_word(ByteView bytes, std::size_t offset, std::uint64_t shifts,
                                      Address address, bool may_hold_chunks,
                                      const Visit& visit) const {
    if (offset + word_size > bytes.size()) return;
    const std::uint64_t word = MemoryWindow::word_at(bytes, offset);
    if (const Address target(word & address_bits); is_near(target)) {
      const auto place = index_.find(target);
      if (place && is_block(index_.state(place->cell)) && !is_list_link(place->cell, target) &&
          (place->is_start || !is_left_over(target, address + offset)))
        visit(place->cell, address + offset);
      if (reached_ && place && index_.state(place->cell) == CellState::reached)
        reached_->insert(index_.contents(place->cell, target));
    }
    if (may_hold_chunks) if_start(Address(word) + rules_.header_bytes, address + offset, visit);
    if (offset + word_size == bytes.size()) return;
    // One bit for each shift that has passed the sieve.
    constexpr std::uint64_t unaligned = word_size == 8 ? 0x0101010101010100 : 0x01010100;
    for (shifts &= unaligned; shifts != 0; shifts &= shifts - 1) {
      const std::size_t shift = std::countr_zero(shifts) / 8;
      if (offset + shift + word_size > bytes.size()) break;
      if_start(Address(MemoryWindow::word_at(bytes, offset + shift)), address + offset, visit);
    }
  }

  template <typename Visit>
  void in_half_words(ByteView bytes, Address address, const Visit& visit) const {
    for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
      const std::uint64_t word = MemoryWindow::word_at(bytes, offset);
      if (word <= UINT32_MAX) continue;  // It has been seen as a whole word.
      if_start(Address(word & UINT32_MAX), address + offset, visit);
      if_start(Address(word >> 32), address + offset, visit);
    }
  }

  // What `id` gives for an object is no reference to it.
  template <typename Visit>
  void in_python_ints(ByteView bytes, Address address, const Visit& visit) const {
    constexpr std::size_t pair = 2 * word_size;
    for (std::size_t offset = address.align_up(pair) - address; offset + pair <= bytes.size();
         offset += pair) {
      const auto value = python::two_digit_int(MemoryWindow::word_at(bytes, offset),
                                               MemoryWindow::word_at(bytes, offset + word_size));
      if (!value) continue;
      if_start(Address(*value), address + offset, [&](BlockIndex::Cell cell, Address where) {
        if (python_ == nullptr || !(*python_)[cell]) visit(cell, where);
      });
    }
  }

  // Text that ends in the low bytes of a stale pointer makes one to the inside of some other block.
  bool is_left_over(Address target, Address where) const {
    return std::ranges::binary_search(ragged_ends_, where) || is_new_free_link(target, where);
  }

  // Memory that has been freed since the walk points to headers, which overlap the blocks before.
  bool is_new_free_link(Address target, Address where) const {
    if (running_heap_ == nullptr || target.value() % rules_.header_bytes != 0) return false;
    const auto next = index_.find(target + rules_.header_bytes);
    return next && next->is_start && running_heap_->is_free_link(where);
  }

  bool is_list_link(BlockIndex::Cell cell, Address target) const {
    return python_ != nullptr && python_->is_list_link(index_, cell, target);
  }

  bool is_near(Address address) const {
    return address - extent_.start < extent_.size() &&
           (*filter_)[(address.value() >> filter_shift) % filter_bits] &&
           !(reached_ && reached_->contains(address));
  }

  template <typename Visit>
  [[gnu::always_inline]] void if_start(Address target, Address where, const Visit& visit) const {
    if (!is_near(target) || target.value() % word_size != 0) [[likely]]
      return;
    const auto cell = index_.block_at(target);
    if (cell && !is_list_link(*cell, target)) visit(*cell, where);
  }

  const RangeSet& occupied_;
  const BlockIndex& index_;
  const std::vector<Address>& ragged_ends_;
  const AddressRange extent_ = index_.extent();
  const Sieve sieve_{extent_};
  const PointerRules rules_;
  const PythonObjects* python_;
  const bool has_python_ints_;
  const HeapWalker* running_heap_;
  const std::unique_ptr<Filter> filter_ = std::make_unique<Filter>();
  mutable std::optional<GranuleSet> reached_;
  MemoryWindow window_;
  Address scanned_until_;
  std::size_t streak_ = 0;
  std::size_t barren_pieces_ = 0;
  AddressRange recent_;  // Occupied.
};

}  // namespace heapspy
