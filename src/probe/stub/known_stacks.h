#pragma once

// The stacks that heapspy has unwound, so that the stub need not copy one again. They are a trie,
// from the inside out. Its steps lie in runs: each is followed by the step for the next frame of
// the first stack that had it, and `branches` leads to those of the others.

#include <array>
#include <cstdint>

namespace heapspy::stub {

struct KnownStacks {
  static constexpr std::uint32_t capacity = 1U << 17;
  static constexpr int branch_bits = 15;
  static constexpr std::uint32_t most_probes = 4;
  // For a stack's number. Any other is a StackId.
  static constexpr std::uint32_t unknown = 0;
  static constexpr std::uint32_t within_hook = UINT32_MAX;  // Another hooked function called.

  // A return address is kept mixed with all else that the step says, and with its place in the
  // trie. A step that is stale, half written or overwritten by the target then matches nothing.
  struct Step {
    std::uint64_t seal;
    std::uint64_t rule;  // A FrameRule, or for the outermost frame, the stack's number.
  };

  static constexpr bool is_number(std::uint64_t rule) { return rule >> 32 == 0; }
  // The place at which the stacks of a hook branch first. Their size in bytes tells most of them
  // apart, so that one run usually goes all the way.
  static constexpr std::uint32_t root_of(std::uint8_t hook, std::uint64_t size) {
    return capacity + (static_cast<std::uint32_t>(size) << 8 | hook);
  }
  static constexpr std::uint64_t seal_of(std::uint64_t return_address, std::uint64_t rule,
                                         std::uint32_t place, std::uint64_t salt) {
    return return_address ^ ((rule ^ salt) * 0x9e3779b97f4a7c15 + place * 0xbf58476d1ce4e5b9);
  }
  static constexpr std::uint32_t slot_of(std::uint64_t return_address, std::uint32_t place,
                                         std::uint32_t probe) {
    const std::uint64_t hash = (return_address + (std::uint64_t{place} << 24)) * 0x9e3779b97f4a7c15;
    return static_cast<std::uint32_t>((hash >> (64 - branch_bits)) + probe) % (1U << branch_bits);
  }

  // A change makes all steps stale. It goes up by a large odd number.
  static constexpr std::uint64_t salt_step = 0x94d049bb133111eb;
  alignas(64) std::uint64_t salt;
  alignas(64) std::array<std::uint32_t, 1U << branch_bits> branches;  // The first step of a run.
  std::array<Step, capacity> steps;                                   // The first is not used.
};

}  // namespace heapspy::stub
