#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "scan/memory_window.h"

namespace heapspy {

// Reads small things that lie near each other, in any order, with one read for each page.
class RecordReader final : public MemoryReader {
 public:
  explicit RecordReader(const MemoryReader& source) : source_(source) {}

  std::size_t read_some(Address address, std::span<std::byte> into) const override;
  // All is read afresh from here on.
  void forget() { ++generation_; }

 private:
  static constexpr std::size_t page_bytes = 4096;
  static constexpr std::size_t page_count = 128;

  struct Slot {
    Address start;
    std::uint64_t generation = 0;
    std::size_t size = 0;
  };
  using Pages = std::array<std::array<std::byte, page_bytes>, page_count>;

  const MemoryReader& source_;
  std::uint64_t generation_ = 1;
  mutable std::array<Slot, page_count> slots_{};
  // Only as much of it as is used takes memory.
  std::unique_ptr<Pages> pages_ = std::make_unique_for_overwrite<Pages>();
};

// Calls visit(place, value) for each word that is not zero, in the occupied pages of the range.
template <typename Visit>
void for_each_word(const ProcessImage& image, AddressRange range, const Visit& visit) {
  constexpr std::uint64_t step = 64 << 10;
  image.occupied.for_each_part_of(range, [&](AddressRange part) {
    for (Address from = part.start.align_up(word_size); from < part.end; from = from + step) {
      const Bytes bytes = image.read_bytes(from, std::min(step, part.end - from));
      for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
        if (const std::uint64_t word = MemoryWindow::word_at(bytes, offset); word != 0)
          visit(from + offset, word);
      }
    }
  });
}

template <typename Visit>
void for_each_global_word(const ProcessImage& image, const Visit& visit) {
  for (const AddressRange range : image.globals.ranges()) for_each_word(image, range, visit);
}

// The globals of one module, given one of them.
AddressRange globals_around(const ProcessImage& image, Address global);

// Empty unless all of it is in occupied pages. For an address that is only a guess: to read any
// other page would have the kernel give the process one.
template <typename Plain>
std::optional<Plain> read_if_occupied(const ProcessImage& image, Address address) {
  return image.occupied.end_of_run(address) - address >= sizeof(Plain) ? image.read<Plain>(address)
                                                                       : std::nullopt;
}

// Calls visit(address) for each multiple of `alignment` that is in an occupied page.
template <typename Visit>
void for_each_boundary(const ProcessImage& image, std::uint64_t alignment, const Visit& visit) {
  for (const AddressRange range : image.occupied.ranges()) {
    for (Address next = range.start.align_up(alignment); range.contains(next);
         next = next + alignment)
      visit(next);
  }
}

}  // namespace heapspy
