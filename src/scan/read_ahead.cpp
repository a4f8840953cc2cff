#include "scan/read_ahead.h"

#include <algorithm>
#include <cstring>

namespace heapspy {

std::size_t ReadAhead::read_some(Address address, std::span<std::byte> into) {
  const bool goes_on = address >= last_.start && address < last_.end + chunk_size;
  const bool is_large = into.size() >= chunk_size / 2;
  if (is_large) last_ = {address, address + into.size()};
  // A small read elsewhere may be an aside, after which the pass goes on.
  const bool is_aside = chunks_.empty() || address < chunks_.front().range.start ||
                        address >= chunks_.back().range.end;
  if (is_aside && !is_large) return image_.read_some(address, into);
  if (is_aside) forget();
  const std::size_t taken = take(address, into);
  if (is_large && goes_on && image_.crew->has_help()) order_from(address + into.size());
  return taken == into.size() ? taken
                              : taken + image_.read_some(address + taken, into.subspan(taken));
}

void ReadAhead::forget() {
  while (!chunks_.empty()) drop_first();
}

std::size_t ReadAhead::take(Address address, std::span<std::byte> into) {
  while (!chunks_.empty() && chunks_.front().range.end <= address) drop_first();
  std::size_t taken = 0;
  for (Chunk& chunk : chunks_) {
    const Address from = address + taken;
    if (taken == into.size() || !chunk.range.contains(from)) break;
    chunk.task.value().finish();
    const std::uint64_t offset = from - chunk.range.start;
    if (offset >= chunk.filled) break;
    const std::size_t count = std::min<std::uint64_t>(into.size() - taken, chunk.filled - offset);
    std::memcpy(&into[taken], &chunk.buffer->at(offset), count);
    taken += count;
  }
  return taken;
}

void ReadAhead::order_from(Address address) {
  const std::size_t most = std::min<std::size_t>(2 * image_.crew->size() + 2, 12);
  const std::vector<AddressRange>& occupied = image_.occupied.ranges();
  while (chunks_.size() < most) {
    if (!chunks_.empty()) address = std::max(address, chunks_.back().range.end);
    const auto run = std::ranges::upper_bound(occupied, address, {}, &AddressRange::end);
    if (run == occupied.end()) return;
    if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<Buffer::element_type>());
    const Address start = std::max(address, run->start);
    Chunk& chunk = chunks_.emplace_back();
    chunk.range = {start, std::min(run->end, start + chunk_size)};
    chunk.buffer = std::move(spare_.back());
    spare_.pop_back();
    chunk.task.emplace(*image_.crew, [&image = image_, &chunk] {
      chunk.filled =
          image.read_some(chunk.range.start, std::span(*chunk.buffer).first(chunk.range.size()));
    });
  }
}

void ReadAhead::drop_first() {
  chunks_.front().task.reset();
  spare_.push_back(std::move(chunks_.front().buffer));
  chunks_.pop_front();
}

}  // namespace heapspy
