#pragma once

#include <cstddef>
#include <cstdint>

namespace heapspy::stub {

inline constexpr std::size_t largest_page = 4096;
inline constexpr std::size_t island_size = 64 << 10;
inline constexpr std::size_t callee_saved_count = 6;
// rax, r10 and r11, if the fast path of a private function has saved them.
inline constexpr std::size_t scratch_count = 3;
// A module's code and data lie this close to any of its functions.
inline constexpr std::uint64_t neighbourhood = 256 << 20;

}  // namespace heapspy::stub
