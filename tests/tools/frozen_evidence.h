#pragma once

// Evidence as JSON. A field that a file lacks keeps its default.

#include <string>

#include "analysis/evidence.h"

namespace heapspy {

std::string freeze(const Evidence& evidence);
// From a file that may be compressed with gzip.
Evidence thaw(const std::string& path);

}  // namespace heapspy
