#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "record/entries.h"

namespace heapspy {

// Makes one process's observations again from its entries. It trusts none of them: whatever it
// lets in is fit for a report.
class Replay {
 public:
  // Throws a BadEntry, and is then as it was.
  void apply(Entry entry);

  // Null until a whole checkpoint has come.
  Observations* observed() const { return has_ledger_ ? observed_.get() : nullptr; }
  bool has_ended() const { return has_ended_; }
  // Its count is 0 if there were none.
  const Notice& gaps() const { return gaps_; }
  // Roughly, what it holds in memory.
  std::uint64_t weight() const;

 private:
  void take(TimeStep step);
  void take(const CheckpointBegan& checkpoint);
  void take(const SiteSoFar& site);
  void take(const PlacedBlock& placed);
  void take(const CollectorSoFar& collector);
  void take(const CheckpointEnded& checkpoint);
  void take(const StackTree::Node& node);
  void take(KnownModule module);
  void take(HookedFunction function);
  void take(const ScriptFrames::Function& function);
  void take(const ScriptFrames::Frame& frame);
  void take(ScriptFunctionName name);
  void take(const UnloadedModules& unloaded);
  void take(WatchStatus status);
  static void check_size(const DropEvidence& drop);
  static void turn_words_into_notices(WatchNotes& notes);
  void take(WatchNotes notes);
  void take(WatchEnded end);
  void take_event(const Event& event);

  bool is_stack(StackId stack) const;
  bool is_function(FunctionId function) const {
    return raw(function) < observed_->functions.size();
  }
  bool fits(const FreeingCall& call) const;
  bool fits(const Event& event) const;

  std::unique_ptr<Observations> observed_;
  std::vector<std::uint16_t> depths_{0, 0};  // Of the stack tree's nodes.
  std::uint64_t table_bytes_ = 0;
  std::uint64_t notes_bytes_ = 0;
  bool has_ledger_ = false;
  bool has_ended_ = false;
  Notice gaps_{NoticeKind::recording_gap};

  // A checkpoint repeats the tables from their starts.
  struct SinceCheckpoint {
    std::chrono::microseconds time{};
    std::size_t modules = 0;
    std::size_t functions = 0;
    std::size_t nodes = StackTree().nodes.size();
  };
  SinceCheckpoint since_;

  // Its ledger counts only once it is whole.
  struct Checkpoint {
    std::uint64_t event_count = 0;
    std::optional<Ledger> ledger;  // Empty if no event was missed, and the present one stays.
  };
  std::optional<Checkpoint> checkpoint_;
};

}  // namespace heapspy
