#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace heapspy {

inline std::uint64_t whole(double amount) {
  return static_cast<std::uint64_t>(std::clamp(std::round(amount), 0.0, 0x1p63));
}

inline double rounded(double value, double steps_per_unit) {
  return std::isfinite(value) ? std::round(value * steps_per_unit) / steps_per_unit + 0.0 : 0;
}

}  // namespace heapspy
