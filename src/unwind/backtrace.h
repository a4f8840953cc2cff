#pragma once

#include <array>
#include <span>

#include <cstdint>
#include "base/address.h"

namespace heapspy {

// Code addresses, innermost first. Each lies inside the instruction that its frame is running.
struct Backtrace {
  static constexpr std::size_t deepest = 512;
  // An address with this bit is no code: the rest of it is an index into ScriptFrames.
  static constexpr std::uint64_t script_bit = 1ULL << 63;

  std::array<Address, deepest> addresses;
  std::array<Address, deepest> stack_pointers;
  std::size_t depth = 0;
  bool complete = false;  // It reaches the start of the thread.
  bool crosses_signal = false;
  Address last_sp;  // What lies above this, in an incomplete stack, is unexplored.

  std::span<const Address> frames() const { return std::span(addresses).first(depth); }
};

}  // namespace heapspy
