#pragma once

#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// Memory is handed to pages in slices.
inline constexpr std::uint64_t mimalloc_slice = 64 << 10;

// What mimalloc calls a page is a slab. Each release has these fields, in places of its own.
struct MimallocPage {
  Address start;
  std::uint64_t block_size = 0;
  std::uint64_t reserved = 0;  // The blocks that fit,
  std::uint64_t capacity = 0;  // those of them that have been put on a list so far,
  std::uint64_t used = 0;      // and those of them that are not on the first two lists.
  Address free;
  Address freed_locally;
  Address freed_by_others;  // With two bits of flags.
};

// False if the lists and the counts disagree, as they do in builds that encode their lists.
bool add_mimalloc_page(SlabSurvey& survey, Address record, const MimallocPage& page);

}  // namespace heapspy
