#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/address.h"
#include "scan/large_array.h"

namespace heapspy {

// A set of addresses, as a bit for each 16 bytes. Only the parts that are set take memory.
class GranuleSet {
 public:
  static constexpr std::uint64_t granule = 16;

  explicit GranuleSet(AddressRange extent)
      : start_(extent.start.align_down(granule)),
        chunks_((extent.end - start_) / chunk_bytes + 1) {}

  // These take only addresses within the extent.
  bool contains(Address address) const {
    const std::uint64_t* const word = word_of(address);
    return word != nullptr && (*word >> (address - start_) / granule % 64 & 1) != 0;
  }
  // The granules that lie wholly inside it.
  void insert(AddressRange range) {
    for (Address at = range.start.align_up(granule); at + granule <= range.end; at = at + granule) {
      Chunk& chunk = chunks_[(at - start_) / chunk_bytes];
      if (!chunk) chunk.reset(HugePageAllocator<std::uint64_t>().allocate(chunk_words));
      *word_of(at) |= 1ULL << (at - start_) / granule % 64;
    }
  }

 private:
  static constexpr std::uint64_t chunk_bytes = 1 << 30;
  static constexpr std::size_t chunk_words = chunk_bytes / granule / 64;

  struct Unmap {
    void operator()(std::uint64_t* words) const {
      HugePageAllocator<std::uint64_t>().deallocate(words, chunk_words);
    }
  };
  using Chunk = std::unique_ptr<std::uint64_t, Unmap>;

  std::uint64_t* word_of(Address address) const {
    const std::uint64_t offset = address - start_;
    std::uint64_t* const words = chunks_[offset / chunk_bytes].get();
    return words != nullptr ? words + offset % chunk_bytes / granule / 64 : nullptr;
  }

  Address start_;
  std::vector<Chunk> chunks_;
};

}  // namespace heapspy
