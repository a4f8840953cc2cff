#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "scan/heap_walker.h"
#include "scan/heaps/glibc/arenas.h"
#include "scan/long_chains.h"
#include "scan/memory_window.h"

namespace heapspy {

// Since 2.32, the link of a cached chunk is mixed with its own address.
inline constexpr PointerRules glibc_rules{.header_bytes = chunk_header, .link_shift = 12};

// Finds the chunks in thread caches and fast bins, whose headers say that they are in use.
class GlibcCaches {
 public:
  GlibcCaches(const ProcessImage& image, const RangeSet& heap) : image_(image), heap_(heap) {}

  // A thread's cache is itself a chunk, so each one that is walked has to be offered.
  void note_if_like_a_cache(Address block, std::uint64_t chunk_size, MemoryWindow& window);
  using Cells = std::vector<BlockIndex::Cell>;
  Cells cached_cells(const std::vector<Address>& fast_bins, const BlockIndex& index,
                     const ScanProgress& progress) const;

 private:
  using Blocks = std::vector<Address>;
  struct Layout;
  struct Sizes {
    std::uint64_t least;
    std::uint64_t most;
  };
  struct Candidate {
    Address block;
    const Layout* layout;
  };

  // Given a chunk of a list, and how it links to the next, returns the same or a later one.
  using Leap = absl::FunctionRef<Address(Address block, const PointerRules& rules)>;

  std::optional<Blocks> follow(Address block, std::uint64_t link_bias, Sizes sizes,
                               Leap leap) const;
  std::optional<Cells> in_fast_bin(Address bin, const BlockIndex& index, LongChains& chains) const;
  std::optional<Blocks> in_bin(const Candidate& cache, std::size_t bin) const;
  Blocks in_cache(const Candidate& cache) const;
  // A list that is being changed may well be whole at the next look.
  int attempts() const { return image_.is_running ? 12 : 1; }

  const ProcessImage& image_;
  const RangeSet& heap_;
  std::vector<Candidate> candidates_;
};

}  // namespace heapspy
