#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/address.h"

namespace heapspy {

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;

template <typename Plain>
ByteView bytes_of(const Plain& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

// The target's memory. Nothing that is read from it can be trusted.
class MemoryReader {
 public:
  virtual ~MemoryReader() = default;

  // Reads up to the first unreadable byte, and returns the count.
  virtual std::size_t read_some(Address address, std::span<std::byte> into) const = 0;

  template <typename Plain>
  std::optional<Plain> read(Address address) const {
    Plain value{};
    if (read_some(address, std::as_writable_bytes(std::span(&value, 1))) != sizeof value) return {};
    return value;
  }

  // Null if it cannot be read.
  Address read_pointer(Address address) const {
    return Address(read<MachineWord>(address).value_or(0));
  }

  // Shorter than `count` if the memory ends.
  Bytes read_bytes(Address address, std::size_t count) const {
    Bytes bytes(count);
    bytes.resize(read_some(address, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }
};

}  // namespace heapspy
