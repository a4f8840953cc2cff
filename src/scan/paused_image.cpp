#include "scan/paused_image.h"

#include <algorithm>
#include <cstring>

namespace heapspy {

PausedImage::PausedImage(const ProcessImage& running, std::span<const AddressRange> ranges,
                         std::span<const Bytes> copies)
    : ProcessImage(running), running_(running) {
  is_running = false;
  threads.clear();
  for (std::size_t index = 0; index < copies.size(); ++index)
    copies_.emplace(ranges[index].start + copies[index].size(), copies[index]);
}

std::size_t PausedImage::read_some(Address address, std::span<std::byte> into) const {
  const std::size_t count = running_.read_some(address, into);
  for (auto next = copies_.upper_bound(address); next != copies_.end(); ++next) {
    const auto& [end, copy] = *next;
    const Address start = end - copy.size();
    if (start >= address + count) break;
    const AddressRange part{std::max(start, address), std::min(end, address + count)};
    if (part.start < part.end)
      std::memcpy(&into[part.start - address], &copy[part.start - start], part.size());
  }
  return count;
}

}  // namespace heapspy
