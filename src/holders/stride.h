#pragma once

#include <bitset>
#include <optional>

namespace heapspy {

// So much of a block is looked at for a stride.
inline constexpr std::size_t stride_words = 8192;

// The shortest distance, in words, at which nearly as many pointers repeat as at any. A multiple of
// the true one does as well as that, and a slot's neighbouring pointers do far worse.
std::optional<std::size_t> find_period(const std::bitset<stride_words>& is_pointer);

}  // namespace heapspy
