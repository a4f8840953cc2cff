#pragma once

#include "probe/code_patching.h"

namespace heapspy {

inline constexpr bool has_jump_breakpoints = true;
inline constexpr std::size_t trap_length = 1;
inline constexpr std::size_t jump_length = 5;

}  // namespace heapspy
