#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ledger/ledger.h"

namespace heapspy {

// The gets and puts of each object that has not been reclaimed, in bounded memory.
class ReferenceLog final : public EventSink {
 public:
  struct Entry {
    StackId stack{};
    std::int8_t change = 0;
    std::int64_t count = 0;
  };
  // All the changes that one stack has made to an object.
  struct Total {
    StackId stack{};
    std::int8_t change = 0;
    bool is_birth = false;
    std::uint64_t times = 0;
    std::uint64_t last_turn = 0;
  };
  struct Object {
    std::int64_t balance = 0;
    std::uint64_t turns = 0;
    std::vector<Entry> first;
    std::vector<Entry> latest;  // The entries between the two are not kept.
    std::vector<Total> totals;
    double weight = 1;
    Address type;
    Seconds first_seen{};
    bool is_older = false;
  };

  struct Config {
    bool sees_every_block = false;
    bool has_older_objects = true;
  };

  ReferenceLog(const Ledger& ledger, Config config) : ledger_(ledger), config_(config) {}

  void accept(Seconds time, const Event& event) override;
  // Any event may have been missed, so only objects that are born from now on are followed.
  void resume_after_gap();

  const absl::flat_hash_map<Address, Object>& objects() const { return objects_; }

  // How many reclaimed objects had a get from this stack.
  std::uint64_t reclaimed_after(StackId stack) const;
  // True if a put from here has always been the last on its object, and one more than its gets. It
  // then gives up a reference that creation gave without a get.
  bool drops_first_reference(StackId put) const;
  // False if some objects were left out, for the budget or for memory.
  bool has_all() const { return has_all_; }
  std::uint64_t memory_used() const {
    return objects_.size() * sizeof(Object) + entries_ * sizeof(Total);
  }

 private:
  void apply(Seconds time, const ReferenceChanged& event);
  void keep_only(const std::function<bool(Address)>& is_whole);
  Object* history_for(Seconds time, const ReferenceChanged& event);
  void add(Object& object, const Entry& entry, bool is_birth);
  bool reclaim(Address address);
  bool is_in_known_block(Address address) const;

  const Ledger& ledger_;
  Config config_;
  absl::flat_hash_map<Address, Object> objects_;
  absl::flat_hash_map<StackId, std::uint64_t> reclaimed_;
  absl::flat_hash_map<StackId, bool> is_always_surplus_;

  std::size_t entries_ = 0;
  bool objects_are_freed_ = false;
  bool misses_births_ = false;
  bool has_all_ = true;
};

}  // namespace heapspy
