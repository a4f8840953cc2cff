#pragma once

#include <algorithm>

#include "scan/process_image.h"

namespace heapspy {

// Calls visit(address, rest) for each word of the initialised globals, where glibc has its main
// arena and its settings. `rest` has at least 48 bytes from that word on.
template <typename Visit>
void for_each_data_word(const ProcessImage& image, const Visit& visit) {
  constexpr std::uint64_t largest = 64 << 20;
  constexpr std::size_t look_ahead = 48;
  for (const AddressRange range : image.initialised_globals.ranges()) {
    const Address start = range.start.align_down(word_size);
    const Bytes data = image.read_bytes(start, std::min(range.size(), largest) + look_ahead);
    for (std::size_t offset = 0; offset + look_ahead <= data.size(); offset += word_size) {
      visit(start + offset, ByteView(data).subspan(offset));
    }
  }
}

}  // namespace heapspy
