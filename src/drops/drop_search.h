#pragma once

// Finds the line at which a leaking site's blocks are dropped, while the watch goes on.
//
//   leads -> Investigation -> DropEvidence, in the Observations
//              |  FollowedBlocks   every block of the lead, from the probe's Focus
//              |  FreedOwners      blocks that were freed while they pointed to one
//              |  ExitSweep        breakpoints on the branches of an ExitMap
//              |  OverwriteWatch   breakpoints on assignments
//              |  CountWatch       watchpoints on counts, for --refcount

#include <list>
#include <map>
#include <memory>
#include <optional>

#include "drops/exact_owners.h"
#include "drops/investigation.h"
#include "probe/probe.h"

namespace heapspy {

class DropSearch final : public FocusListener {
 public:
  // The probe has to have a focus. All of this outlives the search.
  DropSearch(const ProbeContext& context, Probe& probe, Observations& observed,
             DebugFiles& debug_files, std::optional<FieldName> count_field);
  DropSearch(const DropSearch&) = delete;
  DropSearch& operator=(const DropSearch&) = delete;
  ~DropSearch() override;

  bool is_busy() const { return current_ != nullptr; }
  // It turns to the first of these that is due, unless it is busy with one that still grows.
  void consider(std::span<const DropLead> leads);
  // After each pump of the probe, and at least this often. A breakpoint costs something for as long
  // as it is there.
  Seconds period() const { return following_since_ && current_ ? Seconds(0.002) : Seconds::max(); }
  void step();
  // Ends the look that is under way. The fates of its blocks are still followed.
  void stop();

  // Before the ledger has it. True if the event is of no concern to anything else.
  bool note(Seconds time, const Event& event);
  void note(const FollowedBlock& block) override;
  void note(const ExaminedBlock& block) override;
  // A scan that is asked about these tells the lost blocks from those that are merely old.
  std::vector<Address> blocks_to_ask_about() const;
  void note_scan(const ScanResult& scan, Seconds started);

  // What breakpoints have cost the target's threads. The stub counts its own part.
  Seconds breakpoint_cost() const;

 private:
  struct Finished {
    std::unique_ptr<Investigation> investigation;  // Null once its code has been unloaded.
    DropEvidence evidence;
  };
  struct Attempts {
    int count = 0;
    Seconds due{};
  };

  std::vector<Address> calls_of(const DropLead& lead) const;
  void reconsider(std::span<const DropLead> leads);
  bool is_explained(const DropLead& lead) const;
  void start(const DropLead& lead, std::vector<Address> calls, int patience);
  Seconds earn(Seconds now);
  void retire(Finished& finished);
  void publish();
  std::set<Address> frees() const;

  const ProbeContext context_;
  Probe& probe_;
  Focus& focus_;
  Observations& observed_;
  DebugFiles& debug_files_;
  std::optional<FieldName> count_name_;
  std::optional<CountField> count_field_;
  std::size_t modules_with_types_ = 0;
  std::optional<DebugRegisters> registers_;
  std::optional<ExactOwners> exact_owners_;
  std::vector<DropEvidence> exact_evidence_;

  std::unique_ptr<Investigation> current_;
  std::list<Finished> finished_;
  std::map<std::vector<Address>, Attempts> attempts_;
  std::vector<Address> current_lead_;
  double current_share_ = 0;  // Of its blocks that are kept.
  Seconds started_{};
  Seconds last_growing_{};
  unsigned generation_ = 0;

  Seconds credit_{};
  Seconds last_step_{};
  Seconds own_cost_{};
  Seconds sampler_cost_{};
  Seconds earlier_hidden_cost_{};
  std::optional<Seconds> following_since_;
};

}  // namespace heapspy
