#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "isa/effect.h"

namespace heapspy {

// One function's instructions, with any parts that the compiler has moved away as cold.
struct FlowGraph {
  using NodeId = std::uint32_t;
  using Nodes = std::set<NodeId>;
  using Edges = std::set<std::pair<NodeId, NodeId>>;

  struct Node {
    Address address;
    Effect effect;
    std::vector<NodeId> next;  // For a conditional branch, the way on and then the target.
    std::vector<NodeId> previous;
    bool is_tail_call = false;
    bool is_made_up = false;  // It stands for the tail call that a conditional branch makes.
    // For a call of a function that calls no other: the registers that it reads and changes. gcc
    // keeps values in the rest, though the ABI would not.
    struct Leaf {
      std::bitset<Registers::count> read;
      std::bitset<Registers::count> written;
    };
    std::optional<Leaf> leaf;

    bool is_call() const { return effect.flow == Effect::Flow::call || is_tail_call; }
  };

  std::vector<Node> nodes;
  std::map<Address, NodeId> by_address;
  std::optional<NodeId> entry;
  bool has_frame_pointer = false;

  const Node& operator[](NodeId id) const { return nodes.at(id); }
  // The instruction that covers the address.
  std::optional<NodeId> find(Address address) const;
  Nodes all_but(const Nodes& wanted) const;
  // Paths end before they come to a barrier.
  Nodes reach(NodeId from, const Nodes& barriers) const;
  // The ways out of branches after which no goal can be reached through `within`, though one could
  // before.
  Edges edges_away_from(const Nodes& goals, const Nodes& within) const;
  // From this node to the next branch or the function's end, both included.
  std::vector<NodeId> straight_run(NodeId from) const;
  bool is_on_stack(const WordPlace& place) const;

  // Whether a loop without calls has code in the address's cache line.
  bool is_near_tight_loop(Address address) const;
  // If the branch tests a number in memory that the code around it counts down: that number's
  // offset.
  std::optional<std::int64_t> tested_count(NodeId branch) const;
  // If a branch goes this way because a word is zero: that word.
  std::optional<WordPlace> zero_on_way(NodeId from, NodeId to) const;
};

}  // namespace heapspy
