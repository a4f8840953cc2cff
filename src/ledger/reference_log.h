#pragma once

#include <functional>
#include <map>
#include <set>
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
    std::uint64_t first_change = 0;  // What `changes` was then.
    bool is_older = false;
  };

  // The reclaimed objects that had a get from one stack. Lives are measured in `changes`.
  struct Reclaimed {
    std::uint64_t objects = 0;
    std::uint64_t total_life = 0;
    std::uint64_t longest_life = 0;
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

  // The gets and puts so far, of all objects. As a clock, it stands still while the program does.
  std::uint64_t changes() const { return changes_; }
  Reclaimed reclaimed_after(StackId get) const;
  // True if a put from here has always been the last on its object, and one more than its gets. It
  // then gives up a reference that creation gave without a get.
  bool drops_first_reference(StackId put) const;
  // Each stack that has called a put, and whether that was ever on an object that had had a get.
  const absl::flat_hash_map<StackId, bool>& puts() const { return puts_; }
  // The stacks whose gets have been followed by some put on the same object.
  const std::set<StackId>& answered_gets() const { return answered_gets_; }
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
  void note_match(const Object& object, const ReferenceChanged& event);
  bool reclaim(Address address);
  bool is_in_known_block(Address address) const;

  const Ledger& ledger_;
  Config config_;
  absl::flat_hash_map<Address, Object> objects_;
  absl::flat_hash_map<StackId, Reclaimed> reclaimed_;
  absl::flat_hash_map<StackId, bool> is_always_surplus_;
  absl::flat_hash_map<StackId, bool> puts_;
  std::set<StackId> answered_gets_;

  std::uint64_t changes_ = 0;
  std::size_t entries_ = 0;
  bool objects_are_freed_ = false;
  bool misses_births_ = false;
  bool has_all_ = true;
};

}  // namespace heapspy
