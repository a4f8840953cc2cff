#pragma once

#include <memory>
#include <optional>

#include "base/drop_lead.h"
#include "base/event.h"
#include "drops/count_field.h"
#include "drops/exit_sweep.h"
#include "drops/freed_owners.h"
#include "drops/overwrite_watch.h"
#include "ledger/observations.h"

namespace heapspy {

// One look at one lead. Its stages come in order, and it ends at the first that has an answer.
// Owners are looked for all along, if the budget allows.
class Investigation {
 public:
  // All of it outlives the investigation.
  struct Tools {
    Target& target;
    const Observations& observed;
    Focus& focus;
    DebugRegisters& registers;
    std::set<Address> frees;  // The entries of the hooked functions.
    CountField* count_field = nullptr;
  };

  // `calls` are those of the lead that the focus has been aimed at.
  Investigation(const Tools& tools, const DropLead& lead, std::vector<Address> calls,
                ExitSweep::Pace pace);

  void note(const FollowedBlock& block);
  // `starts` is null unless every block is recorded.
  void note(const ExaminedBlock& block, BlockStarts* starts);
  // True if the event is about one of its blocks.
  bool note(Seconds time, const Event& event);
  void note_scan(const ScanResult& scan, Seconds started);

  // The lead has been followed without a gap during this window. `credit` is what the next step may
  // cost. Without any, everything is switched off until there is.
  void step(const Window& followed, Seconds credit);
  Focus::Allowance allowance(Seconds credit) const;
  // With newer figures. False if they are so different that it has to start again.
  bool update(const DropLead& lead);
  bool is_watching_counts() const { return stage_ == Stage::counts; }
  // What its breakpoints may have cost beyond their hits.
  Seconds hidden_cost() const { return sweep_ ? sweep_->loop_cost() : Seconds(); }
  // It has been on its long shots for a while, and none is promising.
  bool is_hopeless() const;
  bool is_done() const { return stage_ == Stage::done; }
  void stop();

  const std::vector<Address>& calls() const { return calls_; }
  // Whether one of the stacks that it looks at begins with these.
  bool covers(std::span<const Address> calls) const;
  std::vector<Address> live_blocks() const { return blocks_.live_addresses(); }
  // It reads the kept blocks, so the process should still be there.
  DropEvidence evidence();

 private:
  enum class Stage : std::uint8_t { warming_up, counts, exits, owners, overwrites, done };

  void note_examining(const Window& followed);
  void review(Seconds now);
  void steer_sweep();
  bool extend_sweep();
  bool is_out_of_time(Seconds now) const;
  bool may_be_overwritten();
  bool has_stage_ended(Seconds now);
  void start_overwrites();
  void enter(Stage stage, Seconds now);
  std::optional<DropEvidence::Owner> find_owner();
  std::optional<DropEvidence::Exit> find_exit();
  bool may_be_counted() const;
  std::vector<DropEvidence::Value> find_values();
  std::vector<Address> calls_of(StackId stack, std::size_t most_frames) const;

  Tools tools_;
  DropLead lead_;
  std::vector<Address> calls_;
  std::vector<std::vector<Address>> stacks_;
  ExitSweep::Pace pace_;
  ProgramCode code_{tools_.target};
  TailCalls tail_calls_{code_, tools_.frees};
  FreePaths free_paths_{code_, tail_calls_};
  std::set<StackId> free_stacks_;  // That are still to be added to those.
  FollowedBlocks blocks_{lead_.lifetime};
  FreedOwners owners_;
  std::vector<Window> examined_;
  std::vector<Bytes> freed_contents_;
  std::optional<ExitMap> exits_;
  std::optional<ExitSweep> sweep_;
  std::optional<CountWatch> counts_;
  std::optional<OverwriteWatch> overwrites_;

  Stage stage_ = Stage::warming_up;
  Seconds stage_start_ = tools_.registers.now();
  std::optional<Seconds> quiet_since_;  // The stage has no more to watch, and waits for fates.
  Seconds next_review_{};
  // Overwrites get a short turn before the sweep goes on to its long shots.
  bool is_in_first_round_ = true;
  bool can_afford_examining_ = true;
  bool was_examining_ = false;
  Seconds examining_since_{};
};

}  // namespace heapspy
