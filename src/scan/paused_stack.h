#pragma once

#include <algorithm>
#include <cstring>

#include "scan/process_image.h"

namespace heapspy {

// A thread's stack as it was in a pause, and beyond that copy as it is now.
class PausedStack final : public MemoryReader {
 public:
  PausedStack(const ProcessImage::Thread& thread, const MemoryReader& memory)
      : thread_(thread), memory_(memory) {}

  std::size_t read_some(Address address, std::span<std::byte> into) const override {
    const std::size_t count = memory_.read_some(address, into);
    const Address start = std::max(address, thread_.sp);
    const Address end = std::min(address + count, thread_.sp + thread_.stack.size());
    if (start < end)
      std::memcpy(&into[start - address], &thread_.stack[start - thread_.sp], end - start);
    return count;
  }

 private:
  const ProcessImage::Thread& thread_;
  const MemoryReader& memory_;
};

}  // namespace heapspy
