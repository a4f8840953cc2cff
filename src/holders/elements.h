#pragma once

#include "holders/path_tree.h"

namespace heapspy {

// What a branch collects. Either may be unknown, and both are for a single object.
struct Elements {
  std::string type;
  std::uint64_t count = 0;
};

// A standard container says both. Any other is looked through, past its arrays and its own nodes,
// for the first objects of the user's.
Elements find_elements(const HeapGraph& graph, const PathTree& tree, PathTree::Id branch);

// It is declared as a template that keeps many of its argument in storage of its own, so it is a
// container, whoever wrote it.
bool is_generic_container(const HeapGraph& graph, const PathTree& tree, PathTree::Id branch);

}  // namespace heapspy
