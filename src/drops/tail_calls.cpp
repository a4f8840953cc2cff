#include "drops/tail_calls.h"

namespace heapspy {

std::optional<std::vector<TailCalls::Frame>> TailCalls::find_way(Address entry,
                                                                 const FlowGraph* goal, int depth) {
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
    if (auto rest = find_way(destination, goal, depth + 1)) {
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

std::vector<TailCalls::Frame> TailCalls::find_destructor(Address vtable, const FlowGraph* goal) {
  constexpr std::size_t most_slots = 32;
  std::vector<Frame> found;
  for (std::size_t slot = 0; vtable && slot < most_slots; ++slot) {
    const Address entry = code_.target().process.read_pointer(vtable + slot * word_size);
    if (code_.bytes_at(entry).empty()) break;
    // The C++ ABI puts the destructor that also deletes right after the one that does not, and
    // both before any other function that might end in a free.
    if (auto way = slot > 0 ? find_way(entry, goal, 1) : std::nullopt) {
      found = std::move(*way);
      break;
    }
  }
  for (Frame& frame : found) frame.is_guessed = true;
  return found;
}

std::vector<TailCalls::Frame> TailCalls::complete(std::span<const Address> stack, Address vtable) {
  std::vector<Frame> frames;
  const FlowGraph* inner = nullptr;
  for (const Address call : stack) {
    const FlowGraph* const graph = code_.graph_at(call);
    const auto node = graph != nullptr ? graph->find(call) : std::nullopt;
    if (node && (inner != nullptr || frames.empty())) {
      const Address destination = code_.destination_of((*graph)[*node].effect);
      const auto way = destination      ? find_way(destination, inner, 0)
                       : frames.empty() ? find_destructor(vtable, inner)
                                        : std::optional<std::vector<Frame>>();
      if (way) frames.insert(frames.end(), way->begin(), way->end());
    }
    frames.push_back({call, {call}});
    inner = graph;
  }
  return frames;
}

}  // namespace heapspy
