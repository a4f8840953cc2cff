#pragma once

#include <map>
#include <vector>

#include "drops/exit_map.h"

namespace heapspy {

// Takes the few debug registers round an ExitMap's points. Each is watched until it has shown
// healthy blocks, or for long enough that some kept ones would have come by.
class ExitSweep {
 public:
  struct Pace {
    Seconds between_kept{};  // The mean time from one kept block to the next.
    double kept_share = 0;
    int patience = 1;
    Seconds most_credit{};

    // So many blocks have to be made for this many to be kept.
    std::size_t blocks_for(int kept) const {
      return static_cast<std::size_t>(kept * patience / kept_share);
    }
  };

  ExitSweep(ExitMap& map, const FollowedBlocks& blocks, DebugRegisters& registers,
            const Process& process, const Pace& pace);

  // The lead has been followed without a gap during this window. `credit` is what more hits may
  // cost. Without any, all breakpoints are removed.
  void step(const Window& followed, Seconds credit);
  // Only this point is watched from now on, until it is convincing. Null ends that.
  void concentrate_on(Address point) {
    is_done_ &= point == chosen_;
    chosen_ = point;
  }
  bool has_looked_at(std::size_t scope, std::optional<ExitMap::NodeId> branch = {}) const;
  // None of the points that are left is promising, or known to matter.
  bool has_only_long_shots() const;
  // The map has new points.
  void resume() { is_done_ = false; }
  bool is_done() const { return is_done_; }
  // What breakpoints beside tight loops may have cost the target so far.
  Seconds loop_cost() const { return loop_cost_; }

 private:
  enum class Need : std::uint8_t { none, look, confirm };

  Need need_of(Address address, std::size_t more_blocks = 0) const;
  std::size_t turn_length() const;  // In blocks made.
  std::size_t place_in_queue(const ExitMap::Point& point) const;
  void charge_for_loops();
  void close(Address address, Seconds end);
  void arm_next(Seconds credit);
  DebugRegisters::Request request_for(Address address, const ExitMap::Point& point, Need need,
                                      Seconds credit) const;

  ExitMap& map_;
  const FollowedBlocks& blocks_;
  DebugRegisters& registers_;
  const Process& process_;
  const Pace& pace_;
  Address chosen_;
  std::map<Address, Seconds> armed_;  // Since when.
  // The blocks that these are about may still be in the stub's queue.
  std::vector<BreakpointHit> waiting_hits_;
  Seconds waiting_since_{};
  Deadline next_choice_{-Seconds::max()};
  bool is_done_ = false;
  int failures_ = 0;  // Steps in a row that have armed nothing.

  Seconds loop_cost_{};
  Seconds charged_until_{};
  Seconds processor_time_{};
};

}  // namespace heapspy
