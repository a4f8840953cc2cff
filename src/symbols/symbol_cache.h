#pragma once

#include <string>
#include <vector>

#include "base/descriptor.h"
#include "symbols/symbol.h"

namespace heapspy {

// An attach goes through each library's symbols several times, and a test suite has thousands of
// processes with the same libraries. So the supervisor reads them once, and its forks inherit them.

// Only for a process with one thread. It may decline, to bound its memory.
void cache_symbols_of(const std::string& path);
// Null unless that very file's are there, and it has not changed since. They are never freed.
const std::vector<Symbol>* cached_symbols_of(const Descriptor& file);

}  // namespace heapspy
