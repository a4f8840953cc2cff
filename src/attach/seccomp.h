#pragma once

#include <linux/filter.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attach/pause.h"

namespace heapspy {

// A system call that the target would be made to run, and a way for a stand-in to try it.
struct Rehearsal {
  std::string_view call;
  std::function<bool()> succeeds;
};

// The seccomp filters on a process. They judge the calls that heapspy has it make, and may kill it
// for one. So each call is first tried by a child of heapspy under the same filters.
class SeccompFilters {
 public:
  // Pauses the process if it has filters: they can be read only from a stopped thread.
  SeccompFilters(const Process& process, Seconds& longest_pause);

  // Why the calls are not known to be safe, if they are not.
  std::optional<std::string> objection_to(std::span<const Rehearsal> calls) const;

 private:
  using Program = std::vector<sock_filter>;
  using Chain = std::vector<Program>;

  // One for each different set of filters among the threads. heapspy's own is the empty chain.
  std::vector<Chain> chains_;
  bool unknown_ = false;
};

}  // namespace heapspy
