#include "probe/jump/stack_trie.h"

#include <bit>

namespace heapspy {

using stub::KnownStacks;

stub::FrameRule frame_rule_of(Rule rule) {
  const bool is_from_fp = rule.kind == Rule::Kind::from_frame_pointer;
  return {rule.frame_end | (is_from_fp ? stub::FrameRule::from_frame_pointer : 0),
          rule.frame_pointer, rule.return_address};
}

StackTrie::StackTrie(KnownStacks& shared, std::uint32_t capacity)
    : shared_(shared), capacity_(capacity) {
  forget_all();
}

void StackTrie::forget_all() {
  salt_ = stub::add(shared_.salt, KnownStacks::salt_step) + KnownStacks::salt_step;
  steps_.assign(1, Address());
  branches_.clear();
  is_slot_taken_.assign(shared_.branches.size(), false);
  left_out_ = 0;
}

void StackTrie::write(std::uint32_t place, Address return_address, std::uint64_t rule) {
  KnownStacks::Step& step = shared_.steps.at(steps_.size());
  stub::store(step.rule, rule);
  stub::store(step.seal, KnownStacks::seal_of(return_address.value(), rule, place, salt_));
  steps_.push_back(return_address);
}

void StackTrie::add(std::uint32_t root, std::span<const Frame> frames, std::uint32_t number) {
  std::uint32_t place = root;
  for (; !frames.empty(); frames = frames.subspan(1), ++place) {
    if (place < steps_.size() && steps_[place] == frames.front().return_address) continue;
    const auto branch = branches_.find(std::pair(place, frames.front().return_address));
    if (branch == branches_.end()) break;
    place = branch->second;
  }
  if (frames.empty()) return;

  const auto slot = [&](std::uint32_t probe) {
    return KnownStacks::slot_of(frames.front().return_address.value(), place, probe);
  };
  std::uint32_t probe = 0;
  while (probe < KnownStacks::most_probes && is_slot_taken_[slot(probe)]) ++probe;
  if (probe == KnownStacks::most_probes || steps_.size() + frames.size() > capacity_) {
    // The stacks of a program's start may have taken the room. To learn them all again costs less
    // than these copies have.
    if (++left_out_ > capacity_ / 4) forget_all();
    return;
  }
  const auto first = static_cast<std::uint32_t>(steps_.size());
  for (const Frame& frame : frames) {
    write(&frame == frames.data() ? place : static_cast<std::uint32_t>(steps_.size()),
          frame.return_address,
          &frame == &frames.back() ? number : std::bit_cast<std::uint64_t>(frame.rule));
  }
  branches_[{place, frames.front().return_address}] = first;
  is_slot_taken_[slot(probe)] = true;
  stub::store(shared_.branches.at(slot(probe)), first);
}

}  // namespace heapspy
