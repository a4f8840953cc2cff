#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "base/memory_reader.h"

namespace heapspy {

// A thread's stack, as the unwinder reads it: a copy that the thread left, or, while the thread
// stands still, its live memory, fetched in bulk.
class StackMemory {
 public:
  // `rest` may have a stack from which the thread had switched to this one.
  StackMemory(Address start, ByteView copy, const MemoryReader* rest = nullptr)
      : start_(start), window_(copy), rest_(rest) {}
  explicit StackMemory(const MemoryReader& live) : rest_(&live) {}
  StackMemory(const StackMemory&) = delete;
  StackMemory& operator=(const StackMemory&) = delete;

  bool read(Address address, std::uint64_t& word) {
    if (!holds(address) && !fetch(address)) [[unlikely]]
      return false;
    MachineWord value = 0;
    std::memcpy(&value, window_.data() + (address - start_), sizeof value);
    word = value;
    return true;
  }

 private:
  bool holds(Address address) const {
    const std::uint64_t offset = address - start_;
    return offset < window_.size() && window_.size() - offset >= word_size;
  }
  bool fetch(Address address);

  Address start_;
  ByteView window_;
  const MemoryReader* rest_;
  std::array<std::uint8_t, 8192> buffer_;
};

}  // namespace heapspy
