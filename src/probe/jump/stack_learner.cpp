#include "probe/jump/stack_learner.h"

#include <algorithm>

namespace heapspy {

// Under the budget, heapspy's memory is bounded more tightly.
StackLearner::StackLearner(const ProbeContext& context, stub::Shared& shared,
                           const stub::Settings& settings)
    : context_(context),
      settings_(settings),
      trie_(shared.known_stacks,
            stub::KnownStacks::capacity / (settings.mode == stub::Mode::budget ? 8 : 1)) {}

void StackLearner::learn(const stub::Record& record, const Backtrace& trace, StackId stack) {
  if (!trace.complete || !add(record, trace, raw(stack))) return;
  if (raw(stack) >= is_learned_.size()) is_learned_.resize(raw(stack) + 1);
  is_learned_[raw(stack)] = true;
}

void StackLearner::learn_nested(const stub::Record& record, const Backtrace& trace) {
  add(record, trace, stub::KnownStacks::within_hook);
}

bool StackLearner::add(const stub::Record& record, const Backtrace& trace, std::uint32_t number) {
  const std::uint64_t size = stub::stack_size(settings_, record.sp, record.thread_pointer);
  if (trace.depth == 0 || trace.crosses_signal || size > stub::Queue::longest_copy) return false;
  // A sample from under a runtime has to bring its state along each time.
  const std::span<const Address> frames = trace.frames();
  const AddressRange runtimes = context_.hooks.runtimes().code();
  if (std::ranges::any_of(frames, [&](Address pc) { return runtimes.contains(pc); })) return false;
  frames_.clear();
  for (const Address& pc : frames) {
    const std::optional<Rule> rule = context_.target.unwinder.simple_rule_at(pc);
    const bool has_step = rule && rule->return_address != 0;
    if (!has_step && &pc != &frames.back()) return false;
    frames_.push_back({pc + 1, frame_rule_of(rule.value_or(Rule{}))});
    // Some threads end with a return address of zero, where other stacks may go on.
    if (has_step && &pc == &frames.back()) frames_.push_back({});
  }
  trie_.add(stub::KnownStacks::root_of(record.hook, size), frames_, number);
  return true;
}

}  // namespace heapspy
