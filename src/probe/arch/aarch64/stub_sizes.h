#pragma once

#include <cstddef>
#include <cstdint>

namespace heapspy::stub {

inline constexpr std::size_t largest_page = 64 << 10;
inline constexpr std::size_t island_size = 128 << 10;
inline constexpr std::size_t callee_saved_count = 11;
// x6 to x15, which the slow path would otherwise change.
inline constexpr std::size_t scratch_count = 10;
// A function branches no further than this.
inline constexpr std::uint64_t neighbourhood = 16 << 20;

}  // namespace heapspy::stub
