#pragma once

// Sampling by bytes: the gaps between sampled bytes are exponential. Integer arithmetic only, since
// the stub must leave the vector registers alone.

#include <cstdint>

namespace heapspy::stub {

// A block counts for one byte more than its size, so that empty ones have a chance too.
constexpr std::uint64_t sampling_size(std::uint64_t size) {
  return size == ~0ULL ? size : size + 1;
}

// SplitMix64.
constexpr std::uint64_t next_random(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

constexpr int floor_log2(std::uint64_t value) {
  return 63 - __builtin_clzll(value | 1);
}

// -ln(u) times 2^20, where u = random / 2^64. Each squaring gives one more bit of the logarithm.
constexpr std::uint64_t exponential(std::uint64_t random) {
  const int whole = floor_log2(random);
  std::uint64_t mantissa = (random | 1) << (63 - whole) >> 32;  // In [1, 2), times 2^31.
  std::uint64_t log2 = whole;
  for (int bit = 0; bit < 20; ++bit) {
    mantissa = mantissa * mantissa >> 31;
    const std::uint64_t carry = mantissa >> 32;
    mantissa >>= carry;
    log2 = log2 << 1 | carry;
  }
  constexpr std::uint64_t ln2 = 2977044472;  // Times 2^32.
  return ((64ULL << 20) - log2) * ln2 >> 32;
}

inline constexpr int longest_level = 36;
inline constexpr std::uint64_t longest_interval = 1ULL << longest_level;

// Bytes to skip before the next sample. A block is sampled if its sampling size is larger, which
// has probability 1 - exp(-size / interval). An interval of 0 takes every block.
constexpr std::uint64_t draw_gap(std::uint64_t interval, std::uint64_t& random) {
  return interval == 0 ? 0 : exponential(next_random(random)) * interval >> 20;
}

// Under the budget, intervals are powers of two.
constexpr std::uint64_t interval_of(int level) {
  return level == 0 ? 0 : 1ULL << (level < longest_level ? level : longest_level);
}

// One free in 16 has its stack taken, which is enough to say where a site's blocks are freed.
constexpr bool is_exemplary_free(std::uint64_t serial) {
  return serial * 0x9e3779b97f4a7c15 >> 60 == 0;
}

}  // namespace heapspy::stub
