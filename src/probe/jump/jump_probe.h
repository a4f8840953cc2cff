#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>

#include "probe/call_reporter.h"
#include "probe/jump/fixed_cost.h"
#include "probe/jump/install.h"
#include "probe/jump/late_filters.h"
#include "probe/jump/pacer.h"
#include "probe/jump/queue_reader.h"
#include "probe/jump/script_hints.h"
#include "probe/jump/stack_hints.h"
#include "probe/jump/stack_learner.h"
#include "probe/jump/stub_focus.h"
#include "probe/jump/tick_clock.h"
#include "probe/probe.h"

namespace heapspy {

// Each hooked function jumps to a stub, which decides in the target whether to queue an event.
// Between attach and detach the target is not traced at all.
class JumpProbe final : public Probe {
 public:
  explicit JumpProbe(const ProbeContext& context);
  JumpProbe(const JumpProbe&) = delete;
  JumpProbe& operator=(const JumpProbe&) = delete;
  ~JumpProbe() override;

  void pump(Seconds timeout) override;
  void hold_still(const StillWork& work) override;
  Leftovers detach() override;
  void step_aside(const std::function<void()>& absence) override;
  void favour(std::span<const StackId> stacks) override;
  void follow_surge(std::optional<std::uint64_t> bytes) override;
  void forget(std::span<const Address> blocks) override;
  Focus* focus() override { return &*focus_; }
  bool still_follows(Address object) const override;
  bool has_followed_all() const override;
  ProbeStatistics statistics() const override;
  std::optional<Death> death() const override;

 private:
  stub::Shared& shared() const { return stub_.region->shared(); }
  void fault_in();
  void arm();
  void disarm() const;
  Seconds processor_time() const;
  void review_cost();
  void drain();
  void handle(Delivery& delivery, Seconds time);
  void handle_focus(Delivery& delivery, Seconds time);
  void handle_sample(Delivery& delivery, const Hook& hook);
  void handle_reference(Delivery& delivery, const Hook& hook);
  double probability_of(const stub::Record& record, const Hook& hook) const;
  const Callers* callers_of(Delivery& delivery, const Hook& hook);
  // `callers` is what `callers_of` has just given, and `stack` what it was reported as.
  void learn_stack(const Delivery& delivery, const Callers* callers, std::optional<StackId> stack);
  void handle_exit(const Delivery& delivery) const;
  void follow_loader();
  void swap_pointers();
  // False if pointers that were to be swapped have changed, and nothing was done.
  bool extend(std::span<const Hook> hooks);
  void report_missed_frees();

  ProbeContext context_;
  CallReporter reporter_{context_};
  TickClock tick_clock_;
  InstalledStub stub_;
  stub::Settings settings_{};
  std::optional<QueueReader> reader_;
  std::optional<StackHints> hints_;
  std::optional<StackLearner> learner_;
  std::optional<ScriptHints> script_hints_;
  std::optional<Pacer> pacer_;
  std::optional<FixedCost> fixed_cost_;
  Deadline next_cost_review_{Seconds::zero()};
  std::optional<StubFocus> focus_;
  std::optional<LateFilters> late_filters_;
  bool is_in_surge_ = false;
  bool is_faulted_in_ = false;
  bool attached_ = true;
  bool draining_ = false;
  bool holding_still_ = false;

  Seconds event_time_{};
  std::uint64_t frees_missed_ = 0;
  std::uint64_t unread_stacks_ = 0;
  absl::flat_hash_set<Address> just_forgotten_;
};

}  // namespace heapspy
