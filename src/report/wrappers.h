#pragma once

#include <map>
#include <span>
#include <vector>

#include "report/report.h"

namespace heapspy {

// True for a frame in the C or C++ library, GLib, the loader or an allocator.
bool is_in_runtime(const Report::Frame& frame);

// The position of the innermost frame that is not, going by its name, a mere way of getting memory.
std::size_t first_own_frame(const Report& report, std::span<const std::uint32_t> stack);
std::size_t first_own_frame(const Report& report, const Report::Site& site);

// The frame that best names the site.
std::size_t blamed_frame(const Report& report, const Report::Site& site);

// Numbers for frames, the same wherever the place or the function is.
struct FrameIds {
  explicit FrameIds(const Report& report);

  std::vector<std::uint32_t> place;
  std::vector<std::uint32_t> function;
};

// Works wrappers out from the stacks. A line whose blocks are freed when it is reached from one
// caller, and leak when it is reached from another, is a wrapper; the blame goes to that caller.
class Wrappers {
 public:
  // For sites with this verdict. Beside a lost one, a site whose blocks are all held is healthy
  // too.
  Wrappers(const Report& report, const FrameIds& ids, Verdict leak);

  std::size_t first_frame_past(const Report::Site& site) const;

 private:
  std::span<const std::uint32_t> candidates_in(const Report::Site& site) const;

  struct Node {
    std::map<std::uint32_t, std::uint32_t> callers;
    std::size_t healthy_sites = 0;
  };

  const Report& report_;
  const FrameIds& ids_;
  std::vector<Node> nodes_{1};
};

}  // namespace heapspy
