#pragma once

#include "probe/code_patching.h"

namespace heapspy {

inline constexpr bool has_jump_breakpoints = true;
inline constexpr std::size_t trap_length = 4;
inline constexpr std::size_t jump_length = 4;

// The instruction that undoes a function's first, if that signs the return address.
std::optional<std::uint32_t> unsigning_for(ByteView function);

}  // namespace heapspy
