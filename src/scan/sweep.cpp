#include "scan/sweep.h"

#include "scan/memory_window.h"

namespace heapspy {

std::vector<AddressRange> cut_into_pieces(const RangeSet& occupied) {
  // A window then holds a piece, and the word after it.
  constexpr std::uint64_t piece_size = MemoryWindow::capacity - 4096;
  std::vector<AddressRange> pieces;
  Address start;
  std::uint64_t room = piece_size;
  for (AddressRange rest : occupied.ranges()) {
    for (; rest.size() > room; room = piece_size) {
      rest.start = rest.start + room;
      pieces.push_back({start, rest.start});
      start = rest.start;
    }
    room -= rest.size();
  }
  pieces.push_back({start, everywhere.end});
  return pieces;
}

}  // namespace heapspy
