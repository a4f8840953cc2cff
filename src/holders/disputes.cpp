#include "holders/disputes.h"

#include "types/relations.h"

namespace heapspy {

void Disputes::settle() {
  for (walk_.drain(); !walk_.disputes.empty(); walk_.drain()) {
    for (const TypedWalk::Dispute& dispute : std::exchange(walk_.disputes, {})) settle(dispute);
  }
}

// One of the two pointers dangles, unless C's way of deriving a structure explains both. Where the
// contents favour neither type, a block that has just been put right is the better witness.
void Disputes::settle(const TypedWalk::Dispute& dispute) {
  constexpr double ruled_out = -100;
  if (++count_ % (1 << 10) == 0) progress_("following types", 1);
  const Type* const first = graph_.kind_of(dispute.cell).type;
  const Type& second = *dispute.type;
  Hold hold = Hold::raw;
  if (first != nullptr && !is_same(*first, second) && !embeds(*first, second, 0) &&
      graph_[dispute.cell].claim == Claim::fitting) {
    fit_.forget();
    const TypeFit::Sample block = fit_.read(index_.contents(dispute.cell, dispute.address));
    const auto score = [&](const Type& type) {
      return fit_.score(type, {&block, 1}, TypeFit::Depth::shape).value_or(ruled_out);
    };
    const double lead = score(second) - score(*first);
    const bool is_derived = embeds(second, *first, 0);
    if (is_derived || lead >= 1 || (lead >= 0 && overruled_.contains(dispute.from))) {
      if (!is_derived) overruled_[dispute.cell] = graph_.edge_count();
      walk_.retype(dispute);
    } else if (lead <= -1) {
      hold = Hold::stray;
    }
  }
  graph_.add_edge(dispute.from, dispute.cell, dispute.route, hold, {dispute.from_offset, 0});
  graph_[dispute.cell].is_rooted |= graph_[dispute.from].is_rooted;
}

// What only a wrong type led to has no pointer left, and is open to guesses again.
void Disputes::weaken_overruled() {
  if (overruled_.empty()) return;
  for (Node node = 0; node < graph_.size(); ++node) {
    graph_.change_edges(node, [&](HeapGraph::Edge& edge) {
      if (graph_[edge.to].claim != Claim::upheld || edge.hold != Hold::raw) return;
      const auto found = overruled_.find(edge.to);
      if (found != overruled_.end() && graph_.number_of(edge) < found->second)
        edge.hold = Hold::stray;
    });
  }
  overruled_ = {};
  graph_.recount_holds();
  for (Node cell = 0; cell < index_.size(); ++cell) graph_[cell].is_rooted &= graph_[cell].is_held;
}

}  // namespace heapspy
