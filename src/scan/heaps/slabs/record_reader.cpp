#include "scan/heaps/slabs/record_reader.h"

#include <cstring>

namespace heapspy {

std::size_t RecordReader::read_some(Address address, std::span<std::byte> into) const {
  std::size_t done = 0;
  while (done < into.size()) {
    const Address start = (address + done).align_down(page_bytes);
    // Records are often aligned alike, so the page's number is mixed.
    const std::size_t index = (start.value() / page_bytes + start.value() / (1 << 21)) % page_count;
    Slot& slot = slots_.at(index);
    auto& page = pages_->at(index);
    if (slot.generation != generation_ || slot.start != start)
      slot = {start, generation_, source_.read_some(start, page)};
    const std::size_t offset = address + done - start;
    if (offset >= slot.size) break;
    const std::size_t count = std::min(slot.size - offset, into.size() - done);
    std::memcpy(&into[done], &page.at(offset), count);
    done += count;
  }
  return done;
}

AddressRange globals_around(const ProcessImage& image, Address global) {
  const auto& ranges = image.globals.ranges();
  const auto found = std::ranges::upper_bound(ranges, global, {}, &AddressRange::end);
  return found != ranges.end() ? *found : AddressRange{};
}

}  // namespace heapspy
