#pragma once

#include <functional>
#include <string>

#include "base/descriptor.h"
#include "base/memory_reader.h"
#include "scan/process_image.h"

namespace heapspy {

bool is_zstd(const Descriptor& file);

// A zstd frame cannot be read at random, so this unpacks it to a sparse file without a name, in
// TMPDIR or else /var/tmp. Of a stream that is cut off it gives what there is. It stops at once if
// the first bytes are not `is_wanted`. Failures are UsageErrors that speak of `name`.
Descriptor unpack_zstd(const Descriptor& packed, const std::string& name,
                       const std::function<bool(ByteView)>& is_wanted,
                       const ScanProgress& progress);

}  // namespace heapspy
