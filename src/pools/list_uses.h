#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>

#include "drops/flow_graph.h"

namespace heapspy {

// Where the head of a list is kept: the address of a global, or else the offset of a field.
enum class ListHead : std::uint64_t {};

// What one function's code may do to the free list of a pool. It needs no names and no types.
struct ListUses {
  // It returns the slot that the head pointed to, and points the head at the slot after that.
  std::set<ListHead> takes;
  // It reads the head, and points it at this argument, counted from 1.
  std::map<ListHead, std::uint8_t> gives;
  std::set<ListHead> gives_in_loop;  // As the function that cuts up a new block does.
  std::set<ListHead> links;  // It stores what the head pointed to, in what an argument points to.
  std::set<ListHead> stores;
  std::set<ListHead> indexed;  // These are among several in an array, as for several sizes.
};

// `returns_its_argument` says whether a call may, as one of memset does.
ListUses find_list_uses(const FlowGraph& graph,
                        const std::function<bool(const Effect&)>& returns_its_argument);

}  // namespace heapspy
