#pragma once

#include <vector>

#include "probe/jump/stack_trie.h"
#include "probe/probe.h"

namespace heapspy {

// Teaches the stub the stacks that libunwind has unwound, so that it need not copy them again.
class StackLearner {
 public:
  StackLearner(const ProbeContext& context, stub::Shared& shared, const stub::Settings& settings);

  // `trace` is the record's native stack, and `stack` the number that it has been reported under.
  void learn(const stub::Record& record, const Backtrace& trace, StackId stack);
  // For a call that came from another hooked function.
  void learn_nested(const stub::Record& record, const Backtrace& trace);
  void forget_all() { trie_.forget_all(); }

  // A record's number has to be checked, since the target can write to the queue.
  bool has_learned(std::uint32_t number) const {
    return number < is_learned_.size() && is_learned_[number];
  }

 private:
  bool add(const stub::Record& record, const Backtrace& trace, std::uint32_t number);

  const ProbeContext& context_;
  const stub::Settings& settings_;
  StackTrie trie_;
  std::vector<StackTrie::Frame> frames_;
  std::vector<bool> is_learned_;  // By StackId.
};

}  // namespace heapspy
