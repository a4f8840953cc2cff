#pragma once

// What the search for drops asks of the stub: to report every block that one chain of calls makes,
// and each block that is freed while it points to one of those.

#include <array>
#include <cstdint>

#include "probe/stub/frame_rule.h"

namespace heapspy::stub {

// How a hook may read the block that it is about to free.
enum class BlockReading : std::uint8_t {
  never,
  by_kernel,    // Nothing is known of the allocator, so the pointer may lead anywhere.
  within_page,  // The block's size is not known.
  by_header,    // The word before the block has its size, as in glibc.
};

struct Focus {
  static constexpr std::uint32_t most_frames = 12;

  // A return address, and how to find the next one from that frame.
  struct Frame {
    std::uint64_t return_address;
    FrameRule rule;
  };

  // It is never 0, which is what a context's tag starts as.
  static constexpr std::uint8_t tag(std::uint32_t version) {
    return static_cast<std::uint8_t>(version % 255 + 1);
  }

  // The fast path reads these two together at each free, so nothing that changes often shares their
  // cache line.
  alignas(64) std::uint8_t examines_frees;
  std::uint8_t reports_frees;       // As TrackedBlocks::has_all.
  std::uint8_t follows_everything;  // Every block counts as followed, and no time is counted.
  std::uint32_t version;            // It goes up before the frames change.
  std::uint32_t depth;              // 0 while there is no focus.
  std::array<Frame, most_frames> frames;
  std::array<BlockReading, 256> readings;  // By hook.

  // While frees are examined, those of these blocks are reported whatever they point to.
  std::array<std::uint64_t, 1024> owners;
  constexpr std::uint64_t& slot_of_owner(std::uint64_t block) {
    return owners[block * 0x9e3779b97f4a7c15 >> 54];
  }

  // In ticks. The stub stops by itself at the limit, and notes when it last worked.
  alignas(64) std::uint64_t spent;
  std::uint64_t limit;
  std::uint64_t last_active;
  std::uint32_t waits;  // The thread that makes the next block waits for heapspy.
};

}  // namespace heapspy::stub
