#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scan/process_image.h"

namespace heapspy {

// Reads a process's memory. While large reads follow one another, the scan's helpers read the
// occupied pages that come next. The kernel's copy is most of what a simple pass costs.
class ReadAhead {
 public:
  static constexpr std::size_t chunk_size = 256 << 10;

  explicit ReadAhead(const ProcessImage& image) : image_(image) {}

  // As MemoryReader's, but the bytes may be as old as the last call.
  std::size_t read_some(Address address, std::span<std::byte> into);
  void forget();

 private:
  using Buffer = std::unique_ptr<std::array<std::byte, chunk_size>>;
  struct Chunk {
    AddressRange range;
    Buffer buffer;
    std::size_t filled = 0;
    std::optional<Crew::Task> task;
  };

  std::size_t take(Address address, std::span<std::byte> into);
  void order_from(Address address);
  void drop_first();

  const ProcessImage& image_;
  AddressRange last_;         // Of the large reads.
  std::deque<Chunk> chunks_;  // In address order.
  std::vector<Buffer> spare_;
};

}  // namespace heapspy
