#pragma once

#include "probe/code_patching.h"

namespace heapspy {

inline constexpr bool has_jump_breakpoints = false;
// Either way, a patch takes the place of one instruction.
inline constexpr std::size_t trap_length = 2;
inline constexpr std::size_t jump_length = trap_length;

}  // namespace heapspy
