#pragma once

#include <map>

#include "report/blame.h"

namespace heapspy {

// Works wrappers out from the stacks. A line whose blocks are freed when it is reached from one
// caller, and leak when it is reached from another, is a wrapper; the blame goes to that caller.
class Wrappers {
 public:
  // For sites with this verdict. Beside a lost one, a site whose blocks are all held is healthy
  // too.
  Wrappers(const Report& report, const FrameIds& ids, Verdict leak);

  std::size_t first_frame_past(const Report::Site& site) const;

 private:
  std::uint32_t root_of(const Report::Site& site) const;
  std::span<const std::uint32_t> candidates_in(const Report::Site& site) const;

  struct Node {
    std::map<std::uint32_t, std::uint32_t> callers;
    std::size_t healthy_sites = 0;
  };

  const Report& report_;
  const FrameIds& ids_;
  bool is_by_process_;
  std::vector<Node> nodes_{1};
};

}  // namespace heapspy
