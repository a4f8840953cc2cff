#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "base/holdings.h"

namespace heapspy {

// The usable bytes at and below each place in one scan's tree of paths.
using HolderSizes = absl::flat_hash_map<HolderId, std::int64_t>;

}  // namespace heapspy
