#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "report/report.h"

namespace heapspy {

// A scan's tree of holders, for matching with another scan's. Two branches are the same if their
// steps from the root are. Earlier releases saved no ids, paths or links from a holder to its
// branch, so those are worked out here where they are missing.
class HolderTree {
 public:
  using Id = std::uint32_t;

  explicit HolderTree(const Report::Scan& scan);

  Id size() const { return static_cast<Id>(branches_.size()); }
  const HolderBranch& operator[](Id id) const { return branches_[id]; }
  std::optional<Id> parent_of(Id id) const { return parents_[id]; }
  // It is no holder, but the sum of the roots that are too small for the tree.
  bool is_remainder(Id id) const;
  // What tells it from its siblings, in any scan.
  std::string step_of(Id id) const;
  std::string path_of(Id id) const;
  // Empty if it is too small for the tree.
  std::optional<Id> branch_of(const Holder& holder) const;

 private:
  std::span<const HolderBranch> branches_;
  std::vector<std::optional<Id>> parents_;
  std::unordered_map<std::uint64_t, Id> by_letters_;  // A hash of the path, less its punctuation.
};

// "stack of thread 12" becomes "a thread's stack". Other paths stay as they are.
std::string without_thread_id(const std::string& path);

}  // namespace heapspy
