#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "scan/block_index.h"
#include "scan/glibc_arenas.h"
#include "scan/memory_window.h"

namespace heapspy {

// Where glibc keeps the link of a cached free chunk, since 2.32, it is mixed with its own address.
constexpr Address reveal_link(Address place, std::uint64_t link) {
  return Address(link ^ place.value() >> 12);
}
// From a chunk to the block in it.
inline constexpr std::uint64_t chunk_header = 2 * word_size;

// Walks glibc's chunks into an index.
class GlibcChunks {
 public:
  GlibcChunks(const Snapshot& snapshot, BlockIndex& index)
      : memory_(*snapshot.memory), window_(memory_), index_(index) {}

  // False, with nothing added, unless its chunks lead from its start exactly to its end.
  bool walk(const GlibcSegment& segment, const std::function<void(Address)>& progress);

  // Chunks in fast bins and thread caches look as if they were in use.
  void mark_cached_as_free(std::span<const Address> fast_bins);

 private:
  struct CacheLayout;
  struct Candidate {
    Address block;
    const CacheLayout* layout;
  };

  bool add_chunks(const GlibcSegment& segment, const std::function<void(Address)>& progress);
  void note_if_like_a_cache(Address block, std::uint64_t chunk_size);
  std::optional<std::vector<BlockIndex::Cell>> follow(Address block, std::uint64_t link_bias) const;
  std::optional<std::vector<BlockIndex::Cell>> cached_in(const Candidate& candidate) const;

  const MemoryReader& memory_;
  MemoryWindow window_;
  BlockIndex& index_;
  std::vector<Candidate> candidates_;
};

}  // namespace heapspy
