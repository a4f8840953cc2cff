#pragma once

#include <map>
#include <vector>

#include "holders/heap_model.h"
#include "holders/holder_sizes.h"

namespace heapspy {

// Gives each branch of the tree of paths the holder that answers for it, under an identity that
// lasts from scan to scan, and measures how each such holder has grown.
class Owners {
 public:
  using Id = PathTree::Id;

  Owners(const HeapModel& model, const HolderSizes* earlier);

  HolderSizes sizes() const;
  // The holder of the blocks in this branch.
  SiteHolder describe(Id branch) const;
  // The holder of a site, given its sampled bytes in each branch. Blocks may pass through a bounded
  // queue on their way to a holder that grows, and then it is the latter.
  SiteHolder choose(const std::map<Id, double>& bytes_in) const;
  std::vector<SiteHolder> most_grown() const;

 private:
  struct Change {
    std::int64_t bytes = 0;
    Id fastest = PathTree::top;  // Of its branches, the one that has gained the most.
    std::int64_t fastest_bytes = 0;
  };

  Id find_owner(Id branch) const;
  void measure_changes(const HolderSizes& earlier);
  std::int64_t growth_of(Id owner) const;

  const PathTree& tree_;
  const Summary& summary_;
  std::vector<HolderId> ids_;  // By branch.
  std::vector<Id> owners_;
  absl::flat_hash_map<HolderId, Change> changes_;  // By owner. Empty without an earlier count.
};

}  // namespace heapspy
