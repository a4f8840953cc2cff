#pragma once

#include "scan/process_image.h"

namespace heapspy {

enum class MimallocUse : std::uint8_t { absent, unused, has_segments, has_pages };

// Before release 3, mimalloc has no records but its main heap, a global, until it is first called.
// That heap tells a copy that is not in use from one whose segments have an unknown layout.
MimallocUse find_mimalloc_use(const ProcessImage& image);

}  // namespace heapspy
