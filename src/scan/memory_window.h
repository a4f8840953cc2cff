#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "scan/read_ahead.h"

namespace heapspy {

// Reads a process's memory. Going forwards, it reads ever further ahead, but only in occupied
// pages: reading any other would have the kernel give the process a page, or a page table.
class MemoryWindow {
 public:
  static constexpr std::size_t capacity = ReadAhead::chunk_size;

  explicit MemoryWindow(const ProcessImage& image) : image_(image) {}

  // Valid until the next call. Memory that a running process has given back reads as zeros. Other
  // failures throw ScanAbandoned, since what cannot be read may hold pointers.
  [[gnu::always_inline]] ByteView view(Address address, std::size_t size) {
    if (!try_view(address, size)) fill_in(size);
    return ByteView(buffer_).subspan(address - start_, size);
  }
  // Whether all of it can be read.
  [[gnu::always_inline]] bool try_view(Address address, std::size_t size) {
    return holds(address, size) || fetch(address, size);
  }
  // Whether it has been read already.
  bool holds(Address address, std::size_t size) const {
    return address - start_ <= filled_ && size <= filled_ - (address - start_);
  }
  // The next view is read afresh.
  void forget() {
    filled_ = 0;
    source_.forget();
  }
  // Says that all of this range is about to be viewed, and nothing after it. A task of the crew has
  // to, since it cannot have the crew read ahead.
  void expect(AddressRange range) { expected_ = range; }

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
  bool fetch(Address address, std::size_t size);
  void read_up_to(std::size_t size);
  void fill_in(std::size_t size);

  const ProcessImage& image_;
  ReadAhead source_{image_};
  std::optional<AddressRange> expected_;
  // Only as much of it as is used takes memory.
  using Buffer = std::array<std::uint8_t, capacity>;
  std::unique_ptr<Buffer> storage_ = std::make_unique_for_overwrite<Buffer>();
  Buffer& buffer_ = *storage_;
  Address start_;
  std::size_t filled_ = 0;
};

}  // namespace heapspy
