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
  using SampledBytes = std::map<Id, double>;  // Of one site, in each branch.

  Owners(const HeapModel& model, const HolderSizes* earlier);

  HolderSizes sizes() const;
  // The holder of the blocks in this branch.
  SiteHolder describe(Id branch) const;
  // One holder for each site. Where a site's blocks have made several holders grow, all of that
  // growth goes to the one that is chosen, so call this before anything else is described.
  std::map<std::uint32_t, SiteHolder> choose(const std::map<std::uint32_t, SampledBytes>& sites);
  std::vector<SiteHolder> most_grown() const;

 private:
  struct Change {
    std::int64_t bytes = 0;
    Id fastest = PathTree::top;  // Of its branches, the one that has gained the most.
    std::int64_t fastest_bytes = 0;
  };

  struct Choice {
    Id branch = PathTree::top;
    std::map<HolderId, double> by_owner;  // The site's sampled bytes.
    bool is_by_growth = false;
    bool is_parent = false;  // The holder is the parent of the branch's owner.
  };

  Choice choose_for(const SampledBytes& bytes_in) const;
  void pool_growth(const std::map<std::uint32_t, Choice>& choices);
  Id find_owner(Id branch) const;
  void measure_changes(const HolderSizes& earlier);
  double growth_of(HolderId owner) const;

  const PathTree& tree_;
  const Summary& summary_;
  std::vector<HolderId> ids_;  // By branch.
  std::vector<Id> owners_;
  HolderId garbage_ = HolderId::none;
  absl::flat_hash_map<HolderId, Change> changes_;  // By owner. Empty without an earlier count.
};

}  // namespace heapspy
