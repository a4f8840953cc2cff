#pragma once

#include <array>
#include <cstdint>

namespace heapspy {

using Arguments = std::array<std::uint64_t, 6>;

// What a hooked function's arguments mean. Positions count from 1, and 0 means none. A function
// with a size allocates, one with a pointer frees, and one with both resizes.
struct Signature {
  std::uint8_t size = 0;
  std::uint8_t count = 0;    // Multiplies the size.
  std::uint8_t pointer = 0;  // The block that is given back.
  std::uint8_t output = 0;   // Where the block is stored, if the function returns 0 for success.
  bool nests = false;        // It may call, or jump to, another hooked function.

  constexpr bool allocates() const { return size != 0; }

  // An overflow counts as the largest size; such a call fails.
  constexpr std::uint64_t size_in(const Arguments& arguments) const {
    std::uint64_t bytes = arguments[size - 1];
    return count != 0 && __builtin_mul_overflow(bytes, arguments[count - 1], &bytes) ? ~0ULL
                                                                                     : bytes;
  }

  constexpr std::uint64_t pointer_in(const Arguments& arguments) const {
    return pointer != 0 ? arguments[pointer - 1] : 0;
  }

  // The new block, or 0. `load` reads a word of the target's memory.
  template <typename Load>
  constexpr std::uint64_t block_from(const Arguments& arguments, std::uint64_t result,
                                     const Load& load) const {
    if (output == 0) return result;
    return static_cast<std::uint32_t>(result) == 0 ? load(arguments[output - 1]) : 0;
  }

  // A resize that returns null has failed, unless it was to nothing.
  constexpr bool released_old_block(const Arguments& arguments, std::uint64_t block) const {
    return block != 0 || size_in(arguments) == 0;
  }
};

}  // namespace heapspy
