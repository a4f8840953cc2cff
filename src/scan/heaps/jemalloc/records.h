#pragma once

#include <vector>

#include "scan/process_image.h"

namespace heapspy {

// The memory in which jemalloc describes its extents. It has the address of the first block of
// each slab, and of every large block, so as a root it would hold them all.
std::vector<AddressRange> find_jemalloc_records(const ProcessImage& image);

}  // namespace heapspy
