#pragma once

// Where counting every allocation costs more than the budget, busy code that keeps no blocks is
// counted for only a share of the time. heapspy turns the phases, and says which code that is.

#include <array>
#include <cstdint>

namespace heapspy::stub {

struct Curfew {
  // Each includes the one before.
  enum Phase : std::uint8_t {
    none,
    for_contexts,  // Those that are marked skip their countdowns.
    for_places,    // At those that are marked, not even the context is worked out.
  };
  static constexpr std::uint8_t marked = 0xff;
  // A larger block is always counted, since a few of those can be most of a site's bytes.
  static constexpr std::uint64_t small = 4096;
  static constexpr std::uint32_t place_count = 4096;
  static constexpr int busy_level = 10;  // Of a context's interval.

  static constexpr std::uint32_t place_of(std::uint64_t return_address, std::uint64_t caller_sp) {
    return (return_address + caller_sp) % place_count;
  }

  // The fast path reads these two at each allocation.
  alignas(64) std::uint64_t salt;  // Of the contexts. With 0, all share the first countdown.
  std::uint8_t phase;
  // What is marked is counted for one part of the time in two to the power of this.
  std::uint8_t context_thinning;
  std::uint8_t place_thinning;
  std::uint64_t lapses_at;  // In ticks, in case heapspy is held up.
  std::array<std::uint8_t, 4096> contexts;
  std::array<std::uint8_t, place_count> places;
  // The stub's word to heapspy, since few of their calls become samples: a busy context is here.
  std::array<std::uint8_t, place_count> busy_places;
};

}  // namespace heapspy::stub
