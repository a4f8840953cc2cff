#include "ledger/mapping_table.h"

#include <algorithm>

namespace heapspy {

MappingTable::Cut MappingTable::cut(AddressRange range) {
  Cut result;
  auto next = mappings_.lower_bound(range.start);
  if (next != mappings_.begin() &&
      range.start - std::prev(next)->first < std::prev(next)->second.size)
    --next;
  while (next != mappings_.end() && next->first < range.end) {
    const Address start = next->first;
    const Block whole = next->second;
    const Address end = start + whole.size;
    next = mappings_.erase(next);
    const auto part = [&](Address from, Address to) {
      Block block = whole;
      block.size = to - from;
      return PlacedBlock{from, block};
    };
    const auto keep = [&](const PlacedBlock& piece) {
      mappings_[piece.address] = piece.block;
      result.kept.push_back(piece.block);
    };
    result.before.push_back(whole);
    result.removed.push_back(part(std::max(start, range.start), std::min(end, range.end)));
    if (start < range.start) keep(part(start, range.start));
    if (end > range.end) keep(part(range.end, end));
  }
  return result;
}

}  // namespace heapspy
