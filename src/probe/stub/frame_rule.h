#pragma once

#include <cstdint>

namespace heapspy::stub {

// How to find a frame's own return address, as heapspy has it from the unwind table. See Rule.
struct FrameRule {
  static constexpr std::uint32_t from_frame_pointer = 1U << 31;

  std::uint32_t frame_end;  // With that bit, or else it is from the stack pointer.
  std::int16_t frame_pointer_offset;
  std::int16_t return_address_offset;
};

}  // namespace heapspy::stub
