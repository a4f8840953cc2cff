#pragma once

// Lock-free, for the stub and for heapspy. Only a block's owner can add or remove its address, but
// for heapspy giving up on one.

#include <initializer_list>

#include "probe/stub/layout.h"

namespace heapspy::stub {

inline auto& bucket_of(TrackedBlocks& tracked, std::uint64_t address) {
  const std::uint32_t mixed = TrackedBlocks::counter_of(address) * 0x9e3779b1U;
  return tracked.buckets[(mixed >> 18) % TrackedBlocks::bucket_count];
}

inline std::uint64_t* find_entry(TrackedBlocks& tracked, std::uint64_t address) {
  for (std::uint64_t& entry : bucket_of(tracked, address)) {
    if (load(entry) == address) return &entry;
  }
  return nullptr;
}

inline bool reports_all(const TrackedBlocks& tracked, std::uint64_t address) {
  return load(tracked.has_all) != 0 || (load(tracked.counters[TrackedBlocks::counter_of(address)]) &
                                        TrackedBlocks::report_all) != 0;
}

inline void track(TrackedBlocks& tracked, std::uint64_t address) {
  if (reports_all(tracked, address) || find_entry(tracked, address) != nullptr) return;
  std::uint8_t& counter = tracked.counters[TrackedBlocks::counter_of(address)];
  for (std::uint64_t& entry : bucket_of(tracked, address)) {
    if (load(entry) == 0 && replace(entry, std::uint64_t{0}, address)) {
      add(counter, 1);
      return;
    }
  }
  __atomic_fetch_or(&counter, TrackedBlocks::report_all, __ATOMIC_SEQ_CST);
}

inline bool is_followed(const TrackedBlocks& tracked, std::uint64_t address) {
  return (load(tracked.counters[TrackedBlocks::counter_of(address)]) & TrackedBlocks::followed) !=
         0;
}

// For a word that may point into a followed block.
inline bool is_near_followed(const TrackedBlocks& tracked, std::uint64_t word) {
  constexpr std::uint64_t lowest = 1 << 16;
  constexpr std::uint64_t highest = 1ULL << 48;
  return word - lowest < highest - lowest &&
         __atomic_load_n(&tracked.has_had_followed[TrackedBlocks::region_of(word)],
                         __ATOMIC_RELAXED) != 0;
}

inline void follow(TrackedBlocks& tracked, std::uint64_t address) {
  constexpr std::uint64_t longest_header = 16;
  for (const std::uint64_t end : {address, address + longest_header}) {
    std::uint8_t& region = tracked.has_had_followed[TrackedBlocks::region_of(end)];
    if (load(region) == 0) store(region, 1);
  }
  track(tracked, address);
  std::uint8_t& counter = tracked.counters[TrackedBlocks::counter_of(address)];
  // With nothing else in the counter, the thread need not wait for its cache line.
  if (load(tracked.has_all) != 0) return store(counter, TrackedBlocks::followed);
  __atomic_fetch_or(&counter, TrackedBlocks::followed, __ATOMIC_SEQ_CST);
}

// True if heapspy has to hear that this block is freed.
inline bool untrack(TrackedBlocks& tracked, std::uint64_t address) {
  std::uint8_t& counter = tracked.counters[TrackedBlocks::counter_of(address)];
  if (load(tracked.has_all) != 0) {
    if (load(counter) != 0) store(counter, 0);
    return true;
  }
  const bool is_counted =
      (load(counter) & ~(TrackedBlocks::report_all | TrackedBlocks::followed)) != 0;
  std::uint64_t* const entry = is_counted ? find_entry(tracked, address) : nullptr;
  if (entry != nullptr && replace(*entry, address, std::uint64_t{0})) {
    add(counter, -1);
  } else if (!reports_all(tracked, address)) {
    return false;
  }
  if (is_followed(tracked, address))
    __atomic_fetch_and(&counter, std::uint8_t{0xff ^ TrackedBlocks::followed}, __ATOMIC_SEQ_CST);
  return true;
}

}  // namespace heapspy::stub
