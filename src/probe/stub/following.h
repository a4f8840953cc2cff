#pragma once

// The stub's side of Focus.

#include <algorithm>

#include "probe/stub/stack_walk.h"
#include "probe/stub/tracked_blocks.h"

namespace heapspy::stub {

inline bool has_time_left(const Focus& focus) {
  return load(focus.spent) < load(focus.limit);
}

inline void charge_focus(Focus& focus, std::uint64_t now, std::uint64_t ticks) {
  const std::uint64_t spent = add(focus.spent, ticks);
  if (spent >= load(focus.limit)) return;
  store(focus.last_active, now);
  if (spent + ticks >= load(focus.limit)) store(focus.examines_frees, 0);
}

// Whether the call comes from the focus's chain.
inline bool is_in_focus(const Focus& focus, StackWalk walk) {
  const std::uint32_t version = load(focus.version);
  const std::uint32_t depth = std::min(load(focus.depth), Focus::most_frames);
  for (std::uint32_t index = 0; index < depth; ++index) {
    const Focus::Frame frame = focus.frames[index];
    // heapspy may be rewriting the frames, and half of a new one would lead anywhere.
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (load(focus.version) != version || walk.return_address() != frame.return_address)
      return false;
    if (index + 1 == depth) return true;
    if (!walk.step(frame.rule)) return false;
  }
  return false;
}

// The first words of a block that is about to be freed.
class FreedWords {
 public:
  // They are read in place only where the block shares a page with the allocator's records or with
  // other blocks, so that the program cannot have protected it. A pointer with a tag in its top
  // bits may fault just past its block, so the kernel reads that too.
  FreedWords(Shared& shared, std::uint64_t block, BlockReading reading) : block_(block) {
    constexpr std::uint64_t word = sizeof(std::uint64_t);
    if (block == 0 || block % word != 0 || reading == BlockReading::never) return;
    if (reading == BlockReading::by_kernel || block % page == 0 || block >> 48 != 0) {
      count_ = copy_carefully(shared, copy_.data(), block, sizeof copy_).value_or(0) / word;
      return;
    }
    words_ = &target_memory<std::uint64_t>(block);
    const std::uint64_t rest_of_page = page - block % page;
    count_ = std::min<std::uint64_t>(rest_of_page / word, most_of_unknown_size);
    if (reading != BlockReading::by_header) return;
    // glibc's free reads this header next. Unless the block has a mapping of its own, it also reads
    // the one that follows the block.
    constexpr std::uint64_t is_mapped = 2;
    const std::uint64_t header = target_memory<std::uint64_t>(block - word);
    size_ = (header & ~std::uint64_t{15}) - word;
    const bool ends_in_next_page = size_ < page && (header & is_mapped) == 0;
    count_ = (ends_in_next_page ? size_ : std::min(size_, rest_of_page)) / word;
  }
  FreedWords(const FreedWords&) = delete;
  FreedWords& operator=(const FreedWords&) = delete;

  const std::uint64_t* data() const { return words_; }
  std::uint32_t bytes() const { return static_cast<std::uint32_t>(count_ * sizeof *words_); }
  std::uint64_t block_size() const { return size_; }  // 0 if it is not known.

  // It may be wrong when it says yes. A pointer may lead just past a header, as that of a string
  // with its length in front does.
  bool point_to_followed(const TrackedBlocks& tracked) const {
    for (std::uint64_t index = 0; index < count_; ++index) {
      const std::uint64_t value = words_[index];
      if (is_near_followed(tracked, value) && value - block_ >= size_ &&
          (is_followed(tracked, value) || is_followed(tracked, value - 16)))
        return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t most_of_unknown_size = 64;

  std::array<std::uint64_t, 32> copy_;  // NOLINT(*-member-init): the stub has no memset.
  std::uint64_t block_;
  const std::uint64_t* words_ = copy_.data();
  std::uint64_t count_ = 0;
  std::uint64_t size_ = 0;
};

}  // namespace heapspy::stub
