#pragma once

#include "scan/process_image.h"

namespace heapspy {

// Reading a page that was never written would have the kernel give the process one.
class ResidentMemory final : public MemoryReader {
 public:
  explicit ResidentMemory(const ProcessImage& image) : image_(image) {}

  std::size_t read_some(Address address, std::span<std::byte> into) const override {
    const bool is_there = image_.occupied.contains(address) || image_.globals.contains(address) ||
                          (image_.is_running && !image_.has_vanished(address));
    return is_there ? image_.read_some(address, into) : 0;
  }

 private:
  const ProcessImage& image_;
};

}  // namespace heapspy
