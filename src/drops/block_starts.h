#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <bitset>

#include "base/address.h"

namespace heapspy {

// Where blocks have started, live or not. Most words of a freed block lead near none of those, and
// this says so at far less cost than the ledger does.
class BlockStarts {
 public:
  // A pointer may lead just past a header of this size.
  static constexpr std::uint64_t longest_header = 16;

  void add(Address start) {
    for (const Address end : {start, start + longest_header + word_size - 1}) {
      Recent& recent = recent_for(end);
      if (recent.page == page_of(end) && recent.granules[granule_of(end)]) continue;
      recent = {page_of(end), pages_[page_of(end)].set(granule_of(end))};
    }
  }

  bool may_be_near(Address word) {
    if (word.value() < lowest || word.value() > highest) return false;
    Recent& recent = recent_for(word);
    if (recent.page != page_of(word)) {
      const auto found = pages_.find(page_of(word));
      recent = {page_of(word), found != pages_.end() ? found->second : Granules()};
    }
    return recent.granules[granule_of(word)];
  }

 private:
  static constexpr std::uint64_t lowest = 1 << 16;
  static constexpr std::uint64_t highest = 1ULL << 48;
  // A header and the word after it then lie in two at most.
  static constexpr std::uint64_t granule = 32;
  using Granules = std::bitset<256>;
  struct Recent {
    std::uint64_t page = UINT64_MAX;
    Granules granules;
  };

  static std::uint64_t page_of(Address address) { return address.value() / granule / 256; }
  static std::size_t granule_of(Address address) { return address.value() / granule % 256; }
  Recent& recent_for(Address address) { return recent_[page_of(address) % recent_.size()]; }

  absl::flat_hash_map<std::uint64_t, Granules> pages_;
  std::array<Recent, 256> recent_;
};

}  // namespace heapspy
