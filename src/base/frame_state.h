#pragma once

#include <bitset>

#include "base_arch/registers.h"

namespace heapspy {

// A frame's registers. Its pc is inside the instruction being run: a return address, less one.
struct FrameState {
  Registers registers;
  std::bitset<Registers::count> known;
};

}  // namespace heapspy
