#include "ledger/tally.h"

#include <algorithm>
#include <cmath>

namespace heapspy {
namespace {

void shift(Tally& tally, double sign, std::uint64_t block_size, double weight) {
  const auto size = static_cast<double>(block_size);
  tally.bytes += sign * size * weight;
  tally.blocks += sign * weight;
  tally.variance = std::max(0.0, tally.variance + sign * size * size * weight * (weight - 1));
  tally.sampled_bytes += sign * size;
}

// Wilson and Hilferty's approximation, `z` standard deviations from the middle.
double gamma_quantile(double mean, double variance, double z) {
  if (mean <= 0) return 0;
  const double spread = variance / (9 * mean * mean);
  return mean * std::pow(std::max(0.0, 1 - spread + z * std::sqrt(spread)), 3);
}

}  // namespace

void Tally::add(std::uint64_t size, double weight) {
  shift(*this, 1, size, weight);
  ++samples;
}

void Tally::remove(std::uint64_t size, double weight) {
  shift(*this, -1, size, weight);
  if (--samples == 0) *this = {};  // Or rounding errors would linger.
}

Tally& Tally::operator+=(const Tally& other) {
  bytes += other.bytes;
  blocks += other.blocks;
  variance += other.variance;
  sampled_bytes += other.sampled_bytes;
  samples += other.samples;
  return *this;
}

// Fay and Feuer's gamma interval for a weighted sum of Poisson counts. With equal weights it is the
// exact Poisson interval, and with many samples the normal one.
Bounds confidence_bounds(const Tally& tally, double interval) {
  constexpr double z = 1.96;
  const double next = std::max(interval, tally.interval());
  if (next == 0) return {tally.bytes, tally.bytes};
  const double low = gamma_quantile(tally.bytes, tally.variance, -z);
  const double high = gamma_quantile(tally.bytes + next, tally.variance + next * next, z);
  return {std::min(std::max(low, tally.sampled_bytes), tally.bytes), std::max(high, tally.bytes)};
}

}  // namespace heapspy
