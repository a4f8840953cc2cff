#pragma once

#include <cstring>

#include "scan/snapshot.h"

namespace heapspy {

// Reads memory that must be there. Going forwards, it reads ever further ahead.
class MemoryWindow {
 public:
  static constexpr std::size_t capacity = 256 << 10;

  explicit MemoryWindow(const MemoryReader& memory) : memory_(memory) {}

  // Valid until the next call. Throws ScanAbandoned, since what cannot be read may hold pointers.
  ByteView view(Address address, std::size_t size) {
    if (address - start_ > filled_ || size > filled_ - (address - start_)) fetch(address, size);
    return ByteView(buffer_).subspan(address - start_, size);
  }

  // What has been read already of the bytes that follow a view.
  ByteView after(ByteView view) const {
    return {view.data() + view.size(), buffer_.data() + filled_};
  }

  std::uint64_t word(Address address) { return word_at(view(address, word_size), 0); }

  static std::uint64_t word_at(ByteView bytes, std::size_t offset) {
    MachineWord word = 0;
    std::memcpy(&word, &bytes[offset], sizeof word);
    return word;
  }

 private:
  void fetch(Address address, std::size_t size);

  const MemoryReader& memory_;
  Bytes buffer_ = Bytes(capacity);
  Address start_;
  std::size_t filled_ = 0;
};

}  // namespace heapspy
