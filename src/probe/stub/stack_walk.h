#pragma once

// Follows a stack by what heapspy has said of it. A return address that matches shows which
// function's frame comes next, and the unwind table says where that frame keeps its own return
// address. So each word that is read is in a live frame, and the read cannot fault.

#include <bit>

#include "probe/stub/kernel_calls.h"

namespace heapspy::stub {

class StackWalk {
 public:
  // No frame ends above `top`.
  StackWalk(const Settings& settings, const Call& call, std::uint64_t top = UINT64_MAX)
      : return_address_(call.return_address),
        sp_(as_argument(&call + 1)),
        fp_(call.callee_saved[settings.frame_pointer_index % callee_saved_count]),
        top_(top) {}

  // ARM signs return addresses.
  std::uint64_t return_address() const { return return_address_ & ((1ULL << 48) - 1); }

  // The rule has to be that for the return address.
  bool step(FrameRule rule) {
    const std::uint64_t end = (rule.frame_end & FrameRule::from_frame_pointer) != 0
                                  ? fp_ + (rule.frame_end ^ FrameRule::from_frame_pointer)
                                  : sp_ + rule.frame_end;
    if (end <= sp_ || end > top_) return false;
    return_address_ = target_memory<std::uint64_t>(end + rule.return_address_offset);
    if (rule.frame_pointer_offset != 0)
      fp_ = target_memory<std::uint64_t>(end + rule.frame_pointer_offset);
    sp_ = end;
    return true;
  }

 private:
  std::uint64_t return_address_;
  std::uint64_t sp_;
  std::uint64_t fp_;
  std::uint64_t top_;
};

// The number of the stack, or KnownStacks::unknown.
inline std::uint32_t look_up_stack(const KnownStacks& known, std::uint32_t root, StackWalk walk) {
  const std::uint64_t salt = load(known.salt);
  std::uint64_t rule = 0;
  const auto matches = [&](std::uint32_t index, std::uint32_t place) {
    const KnownStacks::Step& step = known.steps[index % KnownStacks::capacity];
    rule = __atomic_load_n(&step.rule, __ATOMIC_RELAXED);
    return __atomic_load_n(&step.seal, __ATOMIC_RELAXED) ==
           KnownStacks::seal_of(walk.return_address(), rule, place, salt);
  };
  for (std::uint32_t place = root;;) {
    std::uint32_t index = 0;
    for (std::uint32_t probe = 0; index == 0 || !matches(index, place); ++probe) {
      index = load(known.branches[KnownStacks::slot_of(walk.return_address(), place, probe)]);
      if (index == 0 || probe == KnownStacks::most_probes) return KnownStacks::unknown;
    }
    do {
      if (KnownStacks::is_number(rule)) return static_cast<std::uint32_t>(rule);
      if (!walk.step(std::bit_cast<FrameRule>(rule))) return KnownStacks::unknown;
      place = ++index;
    } while (matches(index, place));
  }
}

}  // namespace heapspy::stub
