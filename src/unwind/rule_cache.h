#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "unwind/unwind_tables.h"

namespace heapspy {

// Rules by code address. A direct-mapped array in front keeps a hit to one load.
class RuleCache {
 public:
  [[gnu::always_inline]] Rule find(Address pc) {
    Entry& entry = front_[(pc.value() ^ pc.value() >> front_bits) % front_size];
    if (entry.pc == pc) [[likely]]
      return entry.rule;
    return bring_to_front(pc, entry);
  }

  // For an address that `find` does not know.
  void add(Address pc, Rule rule) {
    if (all_.size() >= most_rules) clear();
    all_.emplace(pc, rule);
  }

  void clear() {
    all_.clear();
    front_.assign(front_size, {});
  }

 private:
  static constexpr int front_bits = 13;
  static constexpr std::size_t front_size = 1U << front_bits;
  static constexpr std::size_t most_rules = 200'000;

  struct Entry {
    Address pc;
    Rule rule;
  };

  [[gnu::noinline]] Rule bring_to_front(Address pc, Entry& entry) {
    const auto found = all_.find(pc);
    if (found == all_.end()) return {};
    entry = {pc, found->second};
    return entry.rule;
  }

  std::vector<Entry> front_{front_size};
  absl::flat_hash_map<Address, Rule> all_;
};

}  // namespace heapspy
