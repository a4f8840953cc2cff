#pragma once

#include <cstdint>

namespace heapspy {

// An estimate of some blocks from a sample of them. A block that had one chance in `weight` of
// being sampled counts that many times, which makes the sums unbiased.
struct Tally {
  double bytes = 0;
  double blocks = 0;
  double variance = 0;       // Of `bytes`.
  double sampled_bytes = 0;  // Seen for certain.
  std::uint64_t samples = 0;

  void add(std::uint64_t size, double weight);
  void remove(std::uint64_t size, double weight);
  Tally& operator+=(const Tally& other);

  // The unseen bytes that a typical sample stands for. 0 if every block was taken.
  double interval() const { return bytes > 0 ? variance / bytes : 0; }
};

struct Bounds {
  double low = 0;
  double high = 0;
};

// A 95% interval for the true bytes. `interval` is what one more sample would have added, which
// matters most when there are few or none.
Bounds confidence_bounds(const Tally& tally, double interval);

}  // namespace heapspy
