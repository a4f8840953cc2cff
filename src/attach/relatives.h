#pragma once

#include <vector>

#include "base/ids.h"

namespace heapspy {

struct YoungerProcess {
  Pid pid{};
  bool is_descendant = false;
};

// The processes that started no earlier than `start_time`, which is when `pid` did, oldest first.
// Any of them may have been forked from it: a daemon's parent is init.
std::vector<YoungerProcess> list_younger_processes(Pid pid, std::uint64_t start_time);
std::vector<Pid> list_live_descendants(Pid pid, std::uint64_t start_time);

// The process and its ancestors, as far as this pid namespace shows them.
std::vector<Pid> lineage_of(Pid pid);

// True for a child of vfork that has not called exec yet. Its memory is its parent's.
bool borrows_parents_memory(Pid pid);
// True if a thread waits for such a child.
bool lends_memory_to_child(Pid pid);

}  // namespace heapspy
