#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>
#include <vector>

#include "base/stack_tree.h"
#include "unwind/code_map.h"
#include "unwind/unwinder.h"

namespace heapspy {

// Interns stacks in a tree, outermost frame at the root. Frames are kept as module and offset, so
// that they keep their names when a module is unloaded.
class StackTable {
 public:
  // Past `capacity` stacks, a new one is cut down to its innermost frames.
  StackTable(StackTree& tree, CodeMap& code, std::size_t capacity)
      : nodes_(tree.nodes), code_(code), capacity_(capacity) {}

  // `function` was called by the innermost frame of `callers`.
  StackId intern(Address function, const Backtrace& callers);

  std::size_t shortened() const { return shortened_; }

 private:
  using Node = StackTree::Node;

  std::optional<StackId> insert(Address function, std::span<const Address> callers, bool complete,
                                std::size_t limit);
  Node node_for(std::uint32_t parent, Address address);

  std::vector<Node>& nodes_;
  CodeMap& code_;
  std::size_t capacity_;
  std::size_t count_ = 0;
  std::size_t shortened_ = 0;

  absl::flat_hash_map<Node, std::uint32_t> children_;
  // By a hash of run-time addresses, which saves a look-up for each frame.
  absl::flat_hash_map<std::uint64_t, StackId> recent_;
  // The stack before, outermost first, with its nodes. The next mostly starts like it.
  std::vector<std::pair<Address, std::uint32_t>> last_path_;
  unsigned generation_ = 0;
};

}  // namespace heapspy
