#include "drops/tail_calls.h"

#include <algorithm>

#include "drops/block_flow.h"

namespace heapspy {

std::optional<std::vector<TailCalls::Frame>> TailCalls::find_way(Address entry,
                                                                 const FlowGraph* goal,
                                                                 Address vtable, int depth) {
  constexpr int deepest = 5;
  if (frees_.contains(entry))
    return goal == nullptr ? std::optional(std::vector<Frame>()) : std::nullopt;
  const FlowGraph* const graph = entry && depth < deepest ? code_.graph_at(entry) : nullptr;
  if (graph == nullptr) return std::nullopt;
  if (graph == goal) return std::vector<Frame>();
  std::vector<Frame> way;
  Frame frame{entry};
  std::vector<Address> computed;
  for (const FlowGraph::Node& node : graph->nodes) {
    if (!node.is_tail_call) continue;
    const Address destination = code_.destination_of(node.effect);
    if (!destination) computed.push_back(node.address);
    if (auto rest = destination ? find_way(destination, goal, vtable, depth + 1)
                                : find_destructor(vtable, goal)) {
      way = frame.calls.empty() ? std::move(*rest) : std::vector<Frame>();
      frame.calls.push_back(node.address);
    }
  }
  // The function that was called is not on the stack, so it has left by one of its jumps.
  if (frame.calls.empty() && depth == 0) frame.calls = computed;
  if (frame.calls.empty()) return std::nullopt;
  if (frame.calls.size() == 1) frame.address = frame.calls.front();
  way.push_back(std::move(frame));
  return way;
}

// Of a class's virtual functions, it is the one that ends by freeing `this`.
std::optional<std::vector<TailCalls::Frame>> TailCalls::find_destructor(Address vtable,
                                                                        const FlowGraph* goal) {
  constexpr std::size_t most_slots = 64;
  const std::set<WordPlace> self{{Registers::arguments.front()}};
  for (std::size_t slot = 0; vtable && slot < most_slots; ++slot) {
    const Address entry = code_.target().process.read_pointer(vtable + slot * word_size);
    const FlowGraph* const graph = code_.graph_at(entry);
    if (graph == nullptr || !graph->entry) break;
    auto way = find_way(entry, goal, {}, 1);
    if (!way || way->empty()) continue;
    const BlockFlow flow = follow_block(*graph, *graph->entry, self, {});
    const auto passes_self = [&](const auto& call) {
      return std::ranges::count(way->back().calls, (*graph)[call.first].address) > 0 &&
             call.second.contains(*self.begin());
    };
    if (std::ranges::none_of(flow.arguments, passes_self)) continue;
    for (Frame& frame : *way) frame.is_guessed = true;
    return way;
  }
  return std::nullopt;
}

std::vector<TailCalls::Frame> TailCalls::complete(std::span<const Address> stack, Address vtable) {
  std::vector<Frame> frames;
  const FlowGraph* inner = nullptr;
  for (const Address call : stack) {
    const FlowGraph* const graph = code_.graph_at(call);
    const auto node = graph != nullptr ? graph->find(call) : std::nullopt;
    if (node && (inner != nullptr || frames.empty())) {
      const Address destination = code_.destination_of((*graph)[*node].effect);
      if (!frames.empty()) vtable = {};
      const auto way =
          destination ? find_way(destination, inner, vtable, 0) : find_destructor(vtable, inner);
      if (way) frames.insert(frames.end(), way->begin(), way->end());
    }
    frames.push_back({call, {call}});
    inner = graph;
  }
  return frames;
}

}  // namespace heapspy
