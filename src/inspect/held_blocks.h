#pragma once

#include "holders/heap_model.h"

namespace heapspy {

// A model's ownership as a tree that can be walked downwards, with the size of all that hangs from
// each node. It reads nothing from the process.
//
// Linked blocks that a map or an array indexes hang from their own entries here. In the model they
// are one collection, which hangs from whichever entry came first.
class HeldBlocks {
 public:
  struct Sized {
    Node node;
    std::uint64_t bytes;
  };

  HeldBlocks(const HeapModel& model, const ScanProgress& progress);

  // Absent for a root, and for a node that no root leads to.
  Node holder_of(Node node) const {
    if (!entries_.empty() && entries_[node] != absent) return entries_[node];
    const Node holder = model_.ownership.links[node].holder;
    return holder != node ? holder : absent;
  }
  // The nearest block above it, or absent.
  Node block_above(Node node) const;
  template <typename Visit>
  void for_each_child(Node node, const Visit& visit) const {
    for (Node child = first_child_[node]; child != absent; child = next_sibling_[child])
      visit(child);
  }
  bool has_children(Node node) const { return first_child_[node] != absent; }
  // Itself if it is a block, or else the largest that hangs from it. Absent if none does.
  Node first_block(Node node) const;

  // Its own, and those of all that hangs from it.
  std::uint64_t bytes(Node node) const { return bytes_[node]; }
  // Of a linked list or tree, which lies on one branch.
  bool is_member(Node node) const;
  // The same as `bytes`, except that a member does not count the members that it leads to.
  std::uint64_t element_bytes(Node node) const {
    return bytes_[node] - (later_members_.empty() ? 0 : later_members_[node]);
  }

  // Where the program would say that a block is: a Python object lies after a header.
  Address address_of(Node cell) const;
  std::string type_name(BlockKind kind) const;
  std::string type_of(Node node) const { return type_name(model_.graph[node].kind); }

 private:
  Node collection_above(Node node) const;
  void find_entries();
  void add_up(const ScanProgress& progress);
  void set_members_apart();

  const HeapModel& model_;
  LargeArray<std::uint64_t> bytes_;
  LargeArray<std::uint64_t> later_members_;  // Empty unless one member holds another.
  LargeArray<Node> entries_;                 // Of indexed blocks. Empty if there are none.
  LargeArray<Node> first_child_;
  LargeArray<Node> next_sibling_;
};

std::string address_text(Address address);

}  // namespace heapspy
