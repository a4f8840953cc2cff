#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/descriptor.h"

namespace heapspy {

// A private, writable mapping of a whole file. If someone truncates the file, the lost part reads
// as zeros instead of raising SIGBUS.
class MappedFile {
 public:
  // Null on failure.
  static std::unique_ptr<MappedFile> map(const Descriptor& file);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::uint8_t> bytes() const { return bytes_; }

  // Gives back the memory of a part that has only been read.
  static void drop_pages(std::span<const std::uint8_t> part);

  // For a SIGBUS handler. False if the address is in no MappedFile.
  static bool repair_fault(void* address);

 private:
  explicit MappedFile(std::span<std::uint8_t> bytes);

  std::span<std::uint8_t> bytes_;
};

}  // namespace heapspy
