#pragma once

#include <map>
#include <vector>

#include "drops/exit_sweep.h"

namespace heapspy {

// Finds the assignment that puts a new block where a kept one still was. It has breakpoints on the
// instructions that assign such blocks. A hit shows what a variable had in it. What a field had is
// known from the hit that stored there before, so those instructions are all watched together.
class OverwriteWatch {
 public:
  // `stacks` allocate the blocks, or others like them.
  OverwriteWatch(ProgramCode& code, const FollowedBlocks& blocks, DebugRegisters& registers,
                 Focus& focus, std::span<const std::vector<Address>> stacks, ExitSweep::Pace pace);

  // Other code that has the blocks at hand may put blocks from elsewhere into the same fields.
  void add_rivals(const ExitMap& map);
  // As for an ExitSweep. Frees have to be examined meanwhile.
  void step(const Window& followed, Seconds credit);
  void note(const ExaminedBlock& freed);
  bool is_done() const { return is_done_; }

  std::optional<DropEvidence::Exit> choose() const;

 private:
  struct Assignment {
    const FlowGraph* graph = nullptr;
    FlowGraph::NodeId node = 0;
    std::vector<Address> stack;
    Ties ties;
    std::vector<Window> windows;
    std::size_t blocks_made = 0;
    std::uint32_t hits = 0;
    std::uint32_t field_hits = 0;  // That have stored outside the stack.
    bool has_stored_block = false;
    bool is_new = true;

    const Effect& effect() const { return (*graph)[node].effect; }
  };
  struct Stored {
    FollowedBlocks::Id block = 0;
    Seconds time{};
  };

  void add_assignments(std::span<const Address> callers, const FlowGraph& graph,
                       FlowGraph::NodeId start, const std::set<WordPlace>& holders, int depth,
                       bool& is_returned);
  void add(const FlowGraph& graph, FlowGraph::NodeId node, std::span<const Address> callers);
  void note(const BreakpointHit& hit);
  std::optional<FollowedBlocks::Id> replace_in_field(Assignment& assignment,
                                                     const BreakpointHit& hit, Address field);
  bool is_due(const Assignment& assignment) const;
  std::vector<Address> next_turn() const;

  ProgramCode& code_;
  const FollowedBlocks& blocks_;
  DebugRegisters& registers_;
  Focus& focus_;
  ExitSweep::Pace pace_;
  std::map<Address, Assignment> assignments_;
  std::vector<Address> armed_;
  Seconds armed_at_{};
  std::vector<BreakpointHit> hits_;  // Of this turn.
  bool has_turn_ended_ = false;
  bool is_done_ = false;
  std::map<Address, Stored> fields_;
  // The blocks that fields are in: since when their frees are known, and those of this turn.
  std::map<Address, Seconds> owners_;
  std::vector<std::pair<AddressRange, Seconds>> frees_;
};

}  // namespace heapspy
