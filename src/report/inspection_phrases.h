#pragma once

#include <string>
#include <vector>

#include "base/inspection.h"

namespace heapspy {

// The words for a type and a block, which the text report and the browser share.

// "Session: 1.5 MiB in 20,000 blocks"
std::string inspected_type_text(const InspectedType& type);
// What it is, and then whether anything keeps it.
std::vector<std::string> block_sentences(const InspectedBlock& block);
// `path` without `above`, if it starts with that.
std::string path_below(const std::string& above, const std::string& path);

}  // namespace heapspy
