#pragma once

#include <absl/container/node_hash_map.h>

#include <array>
#include <bitset>

#include "base/address.h"
#include "base_arch/registers.h"

namespace heapspy {

// Where the live blocks start, as a bit for each word. Each word of a freed block is looked for,
// and neighbours share a cache line here, where in the ledger each would be a miss.
class BlockStarts {
 public:
  BlockStarts() = default;
  BlockStarts(const BlockStarts&) = delete;
  BlockStarts& operator=(const BlockStarts&) = delete;

  void add(Address start) {
    if (start.value() % word_size != 0) return;
    Recent& recent = recent_for(start);
    if (recent.bits == nullptr) recent.bits = &pages_[recent.page];
    (*recent.bits)[bit_of(start)] = true;
  }
  void remove(Address start) {
    if (Bits* const bits = recent_for(start).bits) (*bits)[bit_of(start)] = false;
  }
  void clear() {
    pages_.clear();
    recent_.fill({});
  }

  // The nearest start at the word, or up to a header before it. Null if there is none.
  Address start_near(Address word) {
    constexpr std::uint64_t lowest = 1 << 16;
    constexpr std::uint64_t highest = 1ULL << 48;
    constexpr std::uint64_t longest_header = 16;
    if (word.value() < lowest || word.value() > highest) return {};
    for (std::uint64_t header = 0; header <= longest_header; header += word_size) {
      const Address start = word.align_down(word_size) - header;
      const Bits* const bits = recent_for(start).bits;
      if (bits != nullptr && (*bits)[bit_of(start)]) return start;
    }
    return {};
  }

 private:
  static constexpr std::uint64_t words_in_page = 4096;
  using Bits = std::bitset<words_in_page>;
  struct Recent {
    std::uint64_t page = UINT64_MAX;
    Bits* bits = nullptr;  // Null if no block has started there.
  };

  static std::size_t bit_of(Address address) { return address.value() / word_size % words_in_page; }
  Recent& recent_for(Address address) {
    const std::uint64_t page = address.value() / word_size / words_in_page;
    Recent& recent = recent_[page % recent_.size()];
    if (recent.page != page) recent = {page, bits_of(page)};
    return recent;
  }
  [[gnu::noinline]] Bits* bits_of(std::uint64_t page) {
    const auto found = pages_.find(page);
    return found != pages_.end() ? &found->second : nullptr;
  }

  absl::node_hash_map<std::uint64_t, Bits> pages_;
  std::array<Recent, 1024> recent_;
};

}  // namespace heapspy
