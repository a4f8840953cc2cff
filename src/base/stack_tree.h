#pragma once

#include <vector>

#include <cstdint>
#include "base/ids.h"

namespace heapspy {

// Call stacks as a tree, with the outermost frames at the roots. A StackId is the index of a node.
struct StackTree {
  static constexpr std::uint32_t complete_root = 0;
  static constexpr std::uint32_t incomplete_root = 1;

  struct Node {
    std::uint32_t parent = 0;  // An earlier node.
    ModuleId module = ModuleId::none;
    std::uint64_t offset = 0;

    bool operator==(const Node&) const = default;

    template <typename Hasher>
    friend Hasher AbslHashValue(Hasher hasher, const Node& node) {
      return Hasher::combine(std::move(hasher), node.parent, node.module, node.offset);
    }
  };

  struct Stack {
    std::vector<CodeLocation> frames;  // Innermost first.
    bool complete = false;
  };

  std::vector<Node> nodes{2};

  Stack stack(StackId id) const {
    Stack stack;
    std::uint32_t index = raw(id);
    for (; index > incomplete_root; index = nodes[index].parent)
      stack.frames.push_back({nodes[index].module, nodes[index].offset});
    stack.complete = index == complete_root;
    return stack;
  }
};

}  // namespace heapspy
