#pragma once

#include <map>
#include <vector>

#include "drops/debug_registers.h"
#include "drops/followed_blocks.h"
#include "drops/program_code.h"

namespace heapspy {

// Follows the reference counts of a few new objects at a time, with a watchpoint on each. The
// object's thread has to wait for that to be set, or its first changes would be missed.
class CountWatch {
 public:
  struct Field {
    std::uint64_t offset = 0;  // In the block.
    std::uint32_t size = 0;
  };

  CountWatch(ProgramCode& code, const FollowedBlocks& blocks, DebugRegisters& registers,
             Field field)
      : code_(code), blocks_(blocks), registers_(registers), field_(field) {}

  bool has_room() const { return watched_.size() < DebugRegisters::most_armed; }
  // While its thread waits.
  void start(FollowedBlocks::Id block, const std::function<bool()>& release_thread);
  void step();
  // Gives up on the objects at hand.
  void stop();

  // Empty if the counts of freed objects do not add up, as when the field is no count.
  std::vector<DropEvidence::History> histories() const;
  // The stacks of the changes that objects have had.
  std::vector<std::vector<Address>> stacks() const;

 private:
  struct Watched {
    FollowedBlocks::Id block = 0;
    std::vector<BreakpointHit> hits;
    bool has_ended = false;
  };
  struct Change {
    std::vector<Address> stack;
    bool is_get = false;
    bool is_birth = false;

    auto operator<=>(const Change&) const = default;
  };

  // A change by one, the store of a register, or else that of a constant.
  struct Write {
    std::optional<std::int64_t> step;
    std::optional<std::int64_t> value;
  };

  void finish(const Watched& watched);
  Write decode(const BreakpointHit& hit);
  std::vector<Address> unwind(const BreakpointHit& hit, Address ceiling);

  ProgramCode& code_;
  const FollowedBlocks& blocks_;
  DebugRegisters& registers_;
  Field field_;
  std::map<Address, Watched> watched_;  // By the count's address.
  std::map<std::vector<Change>, std::vector<FollowedBlocks::Id>> histories_;
  Deadline next_choice_{-Seconds::max()};
};

}  // namespace heapspy
