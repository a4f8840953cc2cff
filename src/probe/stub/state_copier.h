#pragma once

#include <algorithm>

#include "probe/stub/kernel_calls.h"
#include "probe/stub/layout.h"

namespace heapspy::stub {

// Copies the threads of a runtime, going by their shape. Any pointer may be wrong, so the kernel
// does the reading.
class StateCopier {
 public:
  // `room` has StatePiece::capacity bytes. `moved` is a block that is no longer where it was.
  StateCopier(Shared& shared, std::uint8_t* room, std::uint64_t moved)
      : shared_(shared), shape_(shared.settings.thread_shape), room_(room), moved_(moved) {}

  // Does nothing unless the word points to a thread.
  void add(std::uint64_t word) {
    constexpr std::uint64_t lowest = 1 << 16;
    if (word % 8 != 0 || word < lowest || word >> 47 != 0 || word == last_thread_) return;
    const std::uint32_t start = used_;
    const std::uint8_t* const thread = copy(word, shape_.size);
    if (thread == nullptr || thread[shape_.tag_field] != shape_.tag) {
      used_ = start;
      return;
    }
    last_thread_ = word;
    for (const ThreadShape::Part& part : shape_.parts) {
      std::uint64_t from = field(thread, part.start_field);
      std::uint64_t size = field(thread, part.end_field) - from + part.extra;
      is_whole_ = is_whole_ && from != 0 && from != moved_;
      from += size - std::min(size, longest_part);
      size = std::min(size, longest_part);
      for (int left = most_items; is_whole_ && from != 0 && left > 0; --left) {
        const std::uint8_t* const item = copy(from, size);
        is_whole_ = item != nullptr;
        from = is_whole_ && part.link != 0 ? field(item, part.link) : 0;
      }
    }
  }

  bool has_thread() const { return last_thread_ != 0; }

  // False if some part of a thread is missing.
  bool finish() {
    piece_at(used_).size = 0;
    return is_whole_;
  }

 private:
  // Of a deep stack only the innermost calls are copied. Waiting for heapspy to read the rest would
  // cost as much as ten samples.
  static constexpr std::uint64_t longest_part = 3072;
  static constexpr int most_items = 24;

  static std::uint64_t field(const std::uint8_t* copy, std::uint8_t offset) {
    return *reinterpret_cast<const std::uint64_t*>(copy + offset);
  }
  StatePiece& piece_at(std::uint32_t offset) {
    return *reinterpret_cast<StatePiece*>(room_ + offset);
  }

  const std::uint8_t* copy(std::uint64_t from, std::uint64_t size) {
    const std::uint32_t start = used_ + sizeof(StatePiece);
    constexpr std::uint32_t end = StatePiece::capacity - sizeof(StatePiece);
    if (start >= end || size > end - start) return nullptr;
    const std::size_t got = copy_carefully(shared_, room_ + start, from, size).value_or(0) / 8 * 8;
    if (got == 0) return nullptr;
    piece_at(used_) = {from, got};
    used_ = static_cast<std::uint32_t>(start + got);
    return room_ + start;
  }

  Shared& shared_;
  const ThreadShape& shape_;
  std::uint8_t* room_;
  std::uint64_t moved_;
  std::uint32_t used_ = 0;
  std::uint64_t last_thread_ = 0;
  bool is_whole_ = true;
};

}  // namespace heapspy::stub
