#pragma once

#include <string>

#include "base/descriptor.h"

namespace heapspy {

// Opens a regular file only if any user could: the file may be read by all, and every folder on the
// way may be entered by all, those above `root` too. Links and ".." stay inside `root`. Each check
// is of the descriptor that is then used, so nothing can be swapped in between.
Descriptor open_public_file(const Descriptor& root, const std::string& path);

}  // namespace heapspy
