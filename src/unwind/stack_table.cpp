#include "unwind/stack_table.h"

#include <absl/numeric/int128.h>

#include <algorithm>
#include <limits>

namespace heapspy {
namespace {

// Deep stacks use up the table sooner than shallow ones.
constexpr std::size_t nodes_per_stack = 8;

// No frame's term depends on another's, so the processor works on several at once.
std::uint64_t fingerprint(Address function, const Backtrace& callers) {
  std::uint64_t sum = absl::HashOf(function, callers.complete);
  std::uint64_t factor = 0xbf58476d1ce4e5b9;
  for (const Address frame : callers.frames()) {
    factor += 0x3c6ef372fe94f82a;
    const absl::uint128 product = absl::uint128(frame.value() ^ 0x94d049bb133111eb) * factor;
    sum += absl::Uint128High64(product) ^ absl::Uint128Low64(product);
  }
  return sum;
}

}  // namespace

StackId StackTable::intern(Address function, const Backtrace& callers) {
  if (generation_ != code_.generation() || recent_.size() >= 2 * capacity_) recent_.clear();
  if (generation_ != code_.generation()) last_path_.clear();
  generation_ = code_.generation();
  const std::uint64_t key = fingerprint(function, callers);
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;

  // Each fall-back has room of its own, so a new leak still gets a site when the table is full.
  const auto innermost = [&](std::size_t depth) {
    return callers.frames().first(std::min(depth, callers.depth));
  };
  auto id = insert(function, callers.frames(), callers.complete, capacity_);
  if (!id) ++shortened_;
  if (!id) id = insert(function, innermost(4), false, capacity_ + capacity_ / 4);
  if (!id) id = insert(function, innermost(1), false, capacity_ + capacity_ / 2);
  if (!id) id = insert(function, {}, false, std::numeric_limits<std::uint32_t>::max());
  return recent_[key] = id.value_or(StackId{StackTree::incomplete_root});
}

StackTable::Node StackTable::node_for(std::uint32_t parent, Address address) {
  if ((address.value() & Backtrace::script_bit) != 0)
    return {parent, ModuleId::script, address.value() - Backtrace::script_bit};
  const Module* const module = code_.module_at(address);
  return module != nullptr ? Node{parent, module->id, module->file_address(address)}
                           : Node{parent, ModuleId::none, address.value()};
}

std::optional<StackId> StackTable::insert(Address function, std::span<const Address> callers,
                                          bool complete, std::size_t limit) {
  const bool has_room = count_ < limit && nodes_.size() < limit * nodes_per_stack;
  const std::size_t nodes_before = nodes_.size();
  std::uint32_t parent = complete ? StackTree::complete_root : StackTree::incomplete_root;
  for (std::size_t depth = 0; depth <= callers.size(); ++depth) {
    const Address address = depth < callers.size() ? callers[callers.size() - 1 - depth] : function;
    if (depth < last_path_.size() && last_path_[depth].first == address &&
        nodes_[last_path_[depth].second].parent == parent) {
      parent = last_path_[depth].second;
      continue;
    }
    const Node node = node_for(parent, address);
    if (const auto found = children_.find(node); found != children_.end()) {
      parent = found->second;
    } else if (has_room) {
      parent = children_[node] = static_cast<std::uint32_t>(nodes_.size());
      nodes_.push_back(node);
    } else {
      return std::nullopt;
    }
    last_path_.resize(depth);
    last_path_.emplace_back(address, parent);
  }
  if (nodes_.size() != nodes_before) ++count_;
  return StackId{parent};
}

}  // namespace heapspy
