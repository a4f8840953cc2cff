#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "base/address.h"
#include "base_arch/registers.h"

namespace heapspy {

// Tests 16 offsets at once, by the top bytes that a 64-bit pointer into the extent has.
struct PointerSieve {
  using Lanes [[gnu::vector_size(16)]] = std::uint8_t;
  // For each of two words, a byte for each shift: zero if no pointer starts there.
  using Result = std::array<std::uint64_t, 2>;
  static constexpr Result everything = {~0ULL, ~0ULL};

  explicit PointerSieve(AddressRange extent)
      : lowest(Lanes{} + static_cast<std::uint8_t>(extent.start.value() >> 40)),
        span(Lanes{} + static_cast<std::uint8_t>(extent.end.value() >> 40) - lowest) {}

  Result sift(const std::uint8_t* start) const {
    constexpr Lanes unaligned = {0, 255, 255, 255, 255, 255, 255, 255,
                                 0, 255, 255, 255, 255, 255, 255, 255};
    const auto byte = [start](int index) {
      Lanes lanes;
      std::memcpy(&lanes, start + index, sizeof lanes);
      return lanes;
    };
    const Lanes top = byte(5) & static_cast<std::uint8_t>(std::uint64_t{address_bits} >> 40);
    return std::bit_cast<Result>((((byte(7) | byte(6)) & unaligned) == 0) & (top - lowest <= span) &
                                 ((top | byte(4) | byte(3) | byte(2)) != 0));
  }

  Lanes lowest;
  Lanes span;
};

}  // namespace heapspy
