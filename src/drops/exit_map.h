#pragma once

// The branches that a lead's blocks may leave by, and what breakpoints have shown of each. It grows
// outwards from code that is known to run, so most of a large function is never watched.

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "drops/losing_edges.h"
#include "drops/ties.h"

namespace heapspy {

class ExitMap {
 public:
  using NodeId = FlowGraph::NodeId;

  struct Call {
    std::size_t scope = 0;
    NodeId node = 0;

    bool operator==(const Call&) const = default;
  };

  // A function, from one point on.
  struct Scope {
    const FlowGraph* graph = nullptr;
    NodeId start = 0;
    std::vector<Address> callers;
    // For a frame of the allocating stack: its position, and the call that allocates.
    std::optional<std::size_t> frame;
    std::optional<NodeId> allocating_call;
    std::optional<std::uint64_t> height;  // Above the first frame, if those below have fixed sizes.
    int distance = 0;                     // In calls, from such a frame or from a free.
    std::optional<Call> called_by;        // If a block has been seen to be passed to it.
    std::set<WordPlace> received;         // Where the block is at the start, as far as is known.
    FlowGraph::Nodes executed;
    std::optional<LosingEdges> losing;
    std::map<std::pair<NodeId, NodeId>, std::size_t> exits;

    // Beyond these, it is the next block's turn.
    FlowGraph::Nodes next_turn() const {
      return allocating_call ? FlowGraph::Nodes{*allocating_call} : FlowGraph::Nodes();
    }
  };

  struct Exit {
    std::size_t scope = 0;
    NodeId from = 0;
    NodeId to = 0;
    bool is_throw = false;  // Out of the call at `from`.
    Address point;
    std::size_t first_window = 0;  // Of that point's.
    bool is_taken = false;
    bool may_lose_block = false;
    std::optional<FollowedBlocks::Id> latest_at_branch;  // Whichever way it went.
    std::map<WordPlace, bool> places_in_use;
    Ties ties;
  };

  // An address for a breakpoint.
  struct Point {
    enum class Kind : std::uint8_t {
      own_code,  // Only one exit leads here, so healthy blocks cause no hits.
      branch,    // Its exit joins shared code, so the flags have to tell which way it goes.
      call,
      thrower,
    };

    Kind kind = Kind::own_code;
    std::size_t scope = 0;     // The first that it was added for.
    std::optional<Call> call;  // If there is one here, whose arguments may lead to a block.
    std::vector<std::size_t> exits;
    bool is_near_tight_loop = false;
    bool is_decisive = false;  // One of its exits may lose the block, or is a frame's arrival.
    bool is_beside_suspect = false;  // Kept blocks seem to go the branch's other way.
    std::uint32_t frame_bytes = 0;   // Of the stack, for each hit to bring along.
    Seconds armed_at{};
    std::vector<Window> windows;
    std::size_t blocks_made = 0;  // In those that count for its latest exit.
    std::uint32_t hits = 0;
  };

  struct Choice {
    Address point;
    std::size_t scope = 0;
    DropEvidence::Exit exit;
    // The block is at hand there, so only another exit of that scope could be a better choice.
    bool has_block = true;
    bool skips_free = false;       // And then none could.
    std::optional<NodeId> branch;  // What healthy blocks do there has yet to bear it out.
  };

  // `stacks` make most of the blocks. `has_contrast` if some of the blocks are healthy.
  ExitMap(ProgramCode& code, const FollowedBlocks& blocks, const FreePaths& free_paths,
          std::span<const std::vector<Address>> stacks, bool has_contrast);

  // Adds the functions that free the blocks, and those that are called with one.
  void widen();
  bool has_contrast() const { return has_contrast_; }
  bool is_wide() const { return is_wide_; }
  // One that is known to work on the blocks. `stack` starts inside it.
  void add_function(std::span<const Address> stack);
  // The lead has been followed without a gap since `since`.
  void note(const BreakpointHit& hit, Seconds since);

  // Where an exit goes with the kept blocks, the branch's other ways are to be watched soon.
  void mark_suspects(double kept_share);

  std::optional<Ties::Match> match(const Exit& exit, double kept_share) const;
  DropEvidence::Exit describe(const Exit& exit, const DropEvidence::Support& support) const;
  std::vector<CodeLocation> stack_at(const Scope& scope, NodeId node) const;

  const std::deque<Scope>& scopes() const { return scopes_; }
  const std::deque<Exit>& exits() const { return exits_; }
  std::map<Address, Point>& points() { return points_; }
  const std::map<Address, Point>& points() const { return points_; }
  // The thread pointers of the threads that have been seen to make the blocks.
  const std::map<Tid, std::uint64_t>& threads() const { return threads_; }

 private:
  std::vector<Scope> frames_of(std::span<const Address> stack);
  void add_scope(Scope scope);
  void visit(std::size_t scope, NodeId node);
  void add_losing_exits(std::size_t index);
  void weigh(Exit& exit);
  void add_exit(std::size_t scope, NodeId from, NodeId to);
  void note_holders(std::size_t index, const HitFrame& frame, FollowedBlocks::Id block);
  Point& point_at(Address address, Point::Kind kind, std::size_t scope);
  void add_calls();
  std::optional<FollowedBlocks::Id> newest_block(const Scope& scope, Address sp,
                                                 const Window& during) const;
  HitFrame frame_of(const BreakpointHit& hit, const Scope& scope) const;
  void note_exit(std::size_t index, const BreakpointHit& hit, Ties::Circumstances known);
  void note_call(Point& point, const BreakpointHit& hit);
  void note_throw(const BreakpointHit& hit, Seconds since);

  ProgramCode& code_;
  const FollowedBlocks& blocks_;
  const FreePaths& free_paths_;
  std::set<Address> allocating_calls_;
  std::deque<Scope> scopes_;
  std::deque<Exit> exits_;
  std::map<Address, Point> points_;
  std::map<Tid, std::uint64_t> threads_;
  bool has_contrast_;
  Callees callees_{code_, free_paths_};
  bool is_wide_ = false;
  bool has_new_code_ = false;
};

}  // namespace heapspy
