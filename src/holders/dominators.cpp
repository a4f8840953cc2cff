#include "holders/dominators.h"

#include <algorithm>
#include <numeric>

namespace heapspy {
namespace {

using Index = std::uint32_t;
constexpr Index none = UINT32_MAX;
constexpr Index steps_between_checks = 1 << 14;

// The arcs from each node, side by side.
struct Adjacency {
  Adjacency(Index count, const std::vector<Arc>& arcs) : starts(count + 2), ends(arcs.size()) {
    for (const auto& [from, to] : arcs) ++starts[from + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (const auto& [from, to] : arcs) ends[starts[from + 1]++] = to;
  }

  std::vector<Index> starts;
  std::vector<Index> ends;
};

// Nodes go by their numbers in a depth-first search from here on.
struct Search {
  std::vector<Index> number;
  std::vector<Index> parent;
};

Search search_depth_first(Index count, const std::vector<Arc>& arcs,
                          const std::function<void()>& check_in) {
  const Adjacency next(count, arcs);
  Search search{std::vector(count, none), {0}};
  search.number[0] = 0;
  for (std::vector<Arc> path = {{0, next.starts[0]}}; !path.empty();) {
    auto& [node, arc] = path.back();
    if (arc == next.starts[node + 1]) {
      path.pop_back();
    } else if (const Index child = next.ends[arc++]; search.number[child] == none) {
      search.number[child] = static_cast<Index>(search.parent.size());
      search.parent.push_back(search.number[node]);
      path.emplace_back(child, next.starts[child]);
      if (search.parent.size() % steps_between_checks == 0) check_in();
    }
  }
  return search;
}

// The part of the search tree that has been dealt with, with its paths compressed.
class Forest {
 public:
  Forest(const std::vector<Index>& semi, std::vector<Index> parents)
      : semi_(semi), ancestor_(std::move(parents)), best_(semi) {}

  Index parent_of_unlinked(Index node) const { return ancestor_[node]; }

  // The node with the lowest semidominator on the way up, through the nodes from `linked` on.
  Index lowest_above(Index node, Index linked) {
    if (node < linked) return node;
    for (Index each = node; ancestor_[each] >= linked; each = ancestor_[each])
      path_.push_back(each);
    for (; !path_.empty(); path_.pop_back()) {
      const Index each = path_.back();
      const Index above = ancestor_[each];
      if (semi_[best_[above]] < semi_[best_[each]]) best_[each] = best_[above];
      ancestor_[each] = ancestor_[above];
    }
    return best_[node];
  }

 private:
  const std::vector<Index>& semi_;
  std::vector<Index> ancestor_;
  std::vector<Index> best_;
  std::vector<Index> path_;
};

}  // namespace

std::vector<Index> find_dominators(Index count, std::vector<Arc> arcs,
                                   const std::function<void()>& check_in) {
  Search search = search_depth_first(count, arcs, check_in);
  for (Arc& arc : arcs) arc = {search.number[arc.second], search.number[arc.first]};
  const Adjacency before(count, std::exchange(arcs, {}));

  std::vector<Index> semi(count);
  std::iota(semi.begin(), semi.end(), 0);
  Forest forest(semi, std::move(search.parent));
  // Until a node has its dominator, that entry links the nodes that wait for the same one.
  std::vector<Index> dominator(count);
  std::vector<Index> waiting(count, none);
  for (Index node = count - 1; node > 0; --node) {
    const Index parent = forest.parent_of_unlinked(node);
    for (Index arc = before.starts[node]; arc < before.starts[node + 1]; ++arc)
      semi[node] = std::min(semi[node], semi[forest.lowest_above(before.ends[arc], node + 1)]);
    dominator[node] = std::exchange(waiting[semi[node]], node);
    for (Index each = std::exchange(waiting[parent], none); each != none;) {
      const Index lowest = forest.lowest_above(each, node);
      each = std::exchange(dominator[each], semi[lowest] < semi[each] ? lowest : parent);
    }
    if (node % steps_between_checks == 0) check_in();
  }
  for (Index node = 1; node < count; ++node) {
    if (dominator[node] != semi[node]) dominator[node] = dominator[dominator[node]];
  }

  std::vector<Index>& original = semi;
  for (Index node = 0; node < count; ++node) original[search.number[node]] = node;
  for (Index& entry : search.number) entry = original[dominator[entry]];
  return std::move(search.number);
}

}  // namespace heapspy
