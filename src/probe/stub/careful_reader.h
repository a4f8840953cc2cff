#pragma once

#include <span>

#include "probe/stub/kernel_calls.h"
#include "probe/stub/layout.h"

namespace heapspy::stub {

// A copy of the caller's stack.
using StackWords = std::span<const std::uint64_t>;

// Reads through pointers that may be wrong, so the kernel does it. A call's frame mostly lies just
// above its caller's, so each read brings the start of its page too.
class CarefulReader {
 public:
  // `window` has a page of room.
  CarefulReader(Shared& shared, std::uint64_t sp, StackWords stack, std::uint8_t* window)
      : shared_(shared),
        stack_{sp, stack.size_bytes(), reinterpret_cast<const std::uint8_t*>(stack.data())},
        room_(window) {}

  // Up to a page. Returns how many bytes were readable.
  std::size_t copy(void* to, std::uint64_t from, std::uint64_t size) {
    const std::uint64_t lead = from % page + size <= page ? from % page : 0;
    if (!stack_.has(from, size) && !window_.has(from, size)) {
      ++calls_;
      window_ = {from - lead, copy_carefully(shared_, room_, from - lead, lead + size).value_or(0),
                 room_};
      if (window_.size <= lead) return 0;
      size = window_.size - lead;
    }
    const View& view = stack_.has(from, size) ? stack_ : window_;
    copy_memory(to, view.bytes + (from - view.start), size);
    return size;
  }

  // It is 0 if it cannot be read.
  std::uint64_t word(std::uint64_t from) {
    std::uint64_t value = 0;
    return copy(&value, from, sizeof value) == sizeof value ? value : 0;
  }

  std::uint32_t kernel_calls() const { return calls_; }

 private:
  struct View {
    std::uint64_t start;
    std::uint64_t size;
    const std::uint8_t* bytes;

    bool has(std::uint64_t from, std::uint64_t length) const {
      return from - start <= size && length <= size - (from - start);
    }
  };

  Shared& shared_;
  View stack_;
  View window_{};
  std::uint8_t* room_;
  std::uint32_t calls_ = 0;
};

}  // namespace heapspy::stub
