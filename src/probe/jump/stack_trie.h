#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "probe/stub/frame_rule.h"
#include "probe/stub/layout.h"
#include "unwind/unwind_tables.h"

namespace heapspy {

// For a simple rule.
stub::FrameRule frame_rule_of(Rule rule);

// heapspy's side of stub::KnownStacks. It never reads back what it has written there.
class StackTrie {
 public:
  struct Frame {
    Address return_address;
    stub::FrameRule rule;  // The outermost frame needs none.
  };

  // It uses so many steps.
  StackTrie(stub::KnownStacks& shared, std::uint32_t capacity);

  // Innermost first. Their rules have to be from the code as it was at the last `forget_all`, or
  // later. A stack may be left out for want of room.
  void add(std::uint32_t root, std::span<const Frame> frames, std::uint32_t number);
  void forget_all();

 private:
  void write(std::uint32_t place, Address return_address, std::uint64_t rule);

  stub::KnownStacks& shared_;
  const std::uint32_t capacity_;
  std::uint64_t salt_ = 0;
  std::vector<Address> steps_;  // The return address of each.
  absl::flat_hash_map<std::pair<std::uint32_t, Address>, std::uint32_t> branches_;
  std::vector<bool> is_slot_taken_;
  std::uint32_t left_out_ = 0;
};

}  // namespace heapspy
