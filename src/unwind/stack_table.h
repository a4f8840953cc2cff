#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "unwind/code_map.h"
#include "unwind/unwinder.h"

namespace heapspy {

// Interns stacks in a tree, outermost frame at the root. Frames are kept as module and offset, so
// that they keep their names when a module is unloaded.
class StackTable {
 public:
  struct Stack {
    std::vector<CodeLocation> frames;  // Innermost first.
    bool complete = false;
  };

  // Past `capacity` stacks, a new one is cut down to its innermost frames.
  StackTable(CodeMap& code, std::size_t capacity) : code_(code), capacity_(capacity) {}

  // `function` was called by the innermost frame of `callers`.
  StackId intern(Address function, const Backtrace& callers);
  Stack stack(StackId id) const;
  std::size_t shortened() const { return shortened_; }

 private:
  struct Node {
    std::uint32_t parent;
    ModuleId module;
    std::uint64_t offset;

    bool operator==(const Node&) const = default;
    template <typename Hasher>
    friend Hasher AbslHashValue(Hasher hasher, const Node& node) {
      return Hasher::combine(std::move(hasher), node.parent, node.module, node.offset);
    }
  };
  static constexpr std::uint32_t complete_root = 0;
  static constexpr std::uint32_t incomplete_root = 1;

  std::optional<StackId> insert(Address function, std::span<const Address> callers, bool complete,
                                std::size_t limit);

  CodeMap& code_;
  std::size_t capacity_;
  std::size_t count_ = 0;
  std::size_t shortened_ = 0;
  std::vector<Node> nodes_{2};
  absl::flat_hash_map<Node, std::uint32_t> children_;
  // By a hash of run-time addresses, which saves a look-up for each frame.
  absl::flat_hash_map<std::uint64_t, StackId> recent_;
  unsigned generation_ = 0;
};

}  // namespace heapspy
