#pragma once

// The main arena is in pieces if something else has called sbrk, or if glibc could not call it and
// has mapped memory instead. Nothing lists them. Each is a chain of chunks that ends on a page
// boundary: the newest with the top chunk, and the others with two fence posts.

#include <optional>
#include <span>
#include <vector>

#include "scan/process_image.h"

namespace heapspy {

// The end of the piece, if its fence posts start at this chunk. `next_head` is the next one's size.
std::optional<Address> end_at_fence(Address chunk, std::uint64_t size, std::uint64_t next_head);

// The first chunk of the first piece in the rest of the brk heap.
std::optional<Address> find_next_piece(const ProcessImage& image, AddressRange rest);

// Those that start on a page of `memory`, or at one of the sorted `hints`.
std::vector<AddressRange> find_pieces(const ProcessImage& image, const RangeSet& memory,
                                      std::span<const Address> hints, Address top_end);

}  // namespace heapspy
