#pragma once

// Which block a breakpoint's hit was about. At one instruction a variable is always in the same
// register or stack slot, so each of those is tried by itself, and so is the thread's newest block.

#include <map>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "drops/debug_registers.h"
#include "drops/flow_graph.h"
#include "drops/followed_blocks.h"

namespace heapspy {

// Above this share of kept blocks, every branch goes with them, and healthy ones prove nothing.
inline constexpr double nearly_all_kept = 0.9;

// A place is watched until it has been seen with so many kept blocks, and is reported only if it
// has been with the second number.
inline constexpr std::uint32_t convincing_blocks = 16;
inline constexpr std::uint32_t fewest_blocks = 5;

// A hit, and the memory around it.
class HitFrame {
 public:
  // `frame_bytes` of the stack are the function's own.
  HitFrame(const BreakpointHit& hit, const FlowGraph& graph, std::uint64_t frame_bytes,
           const MemoryReader& memory);

  const BreakpointHit& hit() const { return hit_; }
  const std::map<WordPlace, Address>& words() const { return words_; }
  // Whether the word leads to such a pointer in up to two steps. The heap is read as it is now, so
  // this is sure only of what has been lost since.
  bool leads_to(Address word, const std::function<bool(Address)>& is_wanted) const;

 private:
  std::vector<Address> words_at(Address address) const;

  const BreakpointHit& hit_;
  const MemoryReader& memory_;
  std::map<WordPlace, Address> words_;
};

// All the hits of one exit.
class Ties {
 public:
  enum class Standing : std::uint8_t { unseen, promising, refuted, enough };

  struct Match {
    DropEvidence::Support support;
    bool is_whole = false;               // Most of the exit's hits are those with the kept blocks.
    std::set<WordPlace> holders;         // Of the kept blocks, or of what leads to them.
    std::set<WordPlace> direct_holders;  // Of the blocks themselves.
  };

  // What else is known of a hit.
  struct Circumstances {
    std::optional<FollowedBlocks::Id> newest;
    bool is_first_pass = false;  // That block is known not to have come to this branch before.
    Seconds followed_for{};      // Without a gap.
    // Whether the branch's other way would dispose of what is there. It is then no leftover, and a
    // freed block's address in it is another block's by now.
    std::function<bool(const WordPlace&)> is_in_use;
  };

  void add(const HitFrame& frame, const Circumstances& known, const FollowedBlocks& blocks);

  // Where it is known which block a hit is about, if any.
  void add(std::optional<FollowedBlocks::Sighting> sighting);

  // An exit that `may_lose_block` is also taken by calls that have none, so only a live block can
  // refute it.
  Standing standing(const FollowedBlocks& blocks, int patience, std::size_t enough_blocks,
                    bool may_lose_block = false) const;
  // Whether the healthy blocks that have come this way had been freed by then.
  bool comes_after_frees(const FollowedBlocks& blocks) const;
  // Empty unless the exit goes with most kept blocks, and with few healthy ones. `kept_share` is
  // of all the blocks whose fate is known.
  std::optional<Match> match(const FollowedBlocks& blocks, std::span<const Window> windows,
                             double kept_share) const;

 private:
  struct Channel {
    std::vector<FollowedBlocks::Sighting> sightings;
    std::uint32_t strays = 0;  // Hits with a block that had been here before.
    // For the first few blocks that were still live when their hit was looked at.
    std::map<FollowedBlocks::Id, std::map<WordPlace, bool>> holders;  // True if direct.
  };
  struct Count {
    std::vector<FollowedBlocks::Sighting> kept;
    std::size_t against = 0;
    std::size_t freed_before = 0;  // Of those.
    std::size_t open = 0;
  };

  static void add_to(Channel& channel, FollowedBlocks::Id id, const HitFrame& frame,
                     const FollowedBlocks& blocks);
  static bool is_beyond_chance(const Count& count, bool are_survivors, const FollowedBlocks& blocks,
                               double kept_share);
  static Count count(const Channel& channel, const FollowedBlocks& blocks);

  std::uint32_t hits_ = 0;
  double chance_all_older_ =
      1;  // That each hit was about a block from before it was being followed.
  enum class Tie : std::uint8_t { newest, first_pass };
  std::map<std::variant<Tie, WordPlace>, Channel> channels_;
};

}  // namespace heapspy
