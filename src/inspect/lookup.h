#pragma once

#include <span>
#include <string>
#include <vector>

#include "holders/path_tree.h"

namespace heapspy {

// Finds what the user has named. A name may leave out its scopes, where that leaves no doubt. Both
// throw NotInHeap, which gives the nearest names.

// "depot.parcels" finds "main: depot->parcels".
std::vector<PathTree::Id> look_up_path(const PathTree& tree, std::string_view path);
// "struct Order" finds "shop::Order". The names come largest first.
std::string look_up_type(std::span<const std::string> names, std::string_view name);

}  // namespace heapspy
