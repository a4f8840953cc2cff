#pragma once

#include <map>

#include "holders/ownership.h"

namespace heapspy {

// Merges the nodes that have one path, such as "server->sessions_[].second", into a branch. A chain
// of one type, as in a list that is linked by hand, is one branch too. A library's members add no
// step, so all that lies inside one of its containers is on the branch of the user's field.
class PathTree {
 public:
  using Id = std::uint32_t;
  static constexpr Id top = 0;

  // A branch's nodes of one kind.
  struct Population {
    BlockKind kind;
    bool is_linked;  // They are a collection's.
    std::uint64_t count = 0;
  };

  struct Branch {
    Id parent = top;
    RouteStep step;
    BlockKind kind = BlockKind::none;  // Of the first block there.
    std::uint32_t depth = 0;
    std::vector<Id> children;
    bool is_chain = false;
    bool is_mixed = false;    // It has blocks of other kinds too.
    bool is_sealed = false;   // A library's members lead to some of it.
    bool is_doubted = false;  // It has a collection whose head is a guess.
    std::uint64_t nodes = 0;
    std::uint64_t entries = 0;
    std::uint64_t containers = 0;  // That have those entries.
    std::vector<Population> populations;
    std::vector<const HeapGraph::Counters*> counters;
    std::uint64_t own_bytes = 0;
    std::uint64_t own_blocks = 0;
    double own_forked_bytes = 0;  // Other processes' part of those, by the pages that they share.
    AddressRange text;            // Some, in one of its blocks.

    // These count all that lies below it too.
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
    std::uint64_t untyped_bytes = 0;
    std::uint64_t guessed_bytes = 0;  // Held through what only looks like a pointer.
    std::int64_t shared_bytes = 0;    // They would outlive it.
    std::int64_t shared_blocks = 0;
    double forked_bytes = 0;
  };

  PathTree(HeapGraph& graph, const BlockIndex& index, const Ownership& ownership,
           const ProcessImage::ForkSharing& sharing, const ScanProgress& progress);

  Id size() const { return static_cast<Id>(branches_.size()); }
  const Branch& operator[](Id id) const { return branches_[id]; }
  // Absent if no root leads to it.
  Id branch_of(Node node) const { return branch_of_[node]; }
  // It is part of another node on its branch, as the array under a view is.
  bool is_part(Node node) const { return is_part_[node]; }
  bool is_within(Id branch, Id ancestor) const;
  // The branch outside this one that shares the most with it.
  std::optional<Id> sharer_of(Id branch) const;
  // The branches outside this one that point into its collections, with their numbers of pointers.
  std::map<Id, std::uint64_t> users_of(Id branch) const;
  std::string path_of(Id branch) const;

 private:
  struct Placed {
    Id branch;
    bool is_part;  // No step leads there.
    std::uint32_t population = 0;
  };
  struct Descent {
    Id branch;
    bool has_arrow = false;  // A step that was left out had it.
  };

  Placed place(Id from, Route route, BlockKind kind, bool is_member);
  Id find_chain(Id from, Route route, BlockKind kind);
  Descent descend(Id from, Route route, BlockKind kind);
  bool is_hidden(const RouteStep& step, BlockKind kind) const;
  Id branch_of_field(Ownership::Link link, Node target);
  void count_blocks(const BlockIndex& index, const Ownership& ownership,
                    const ProcessImage::ForkSharing& sharing);
  void count_shared(const BlockIndex& index, const Ownership& ownership);
  void add_up();

  HeapGraph& graph_;
  std::vector<Branch> branches_;
  LargeArray<Id> branch_of_;
  std::vector<bool> is_part_;
  absl::flat_hash_map<std::pair<Id, Name>, Id> children_;
  std::map<std::pair<Id, Id>, std::uint64_t> sharers_;  // Bytes in the first, held by the second.
  std::map<std::pair<Id, Id>, std::uint64_t> users_;    // Pointers to the first, in the second.
};

}  // namespace heapspy
