#include "holders/cycles.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

namespace heapspy {
namespace {

struct Visit {
  Node node;
  Route route;  // By which it was come to.
  std::vector<HeapGraph::Edge> left;
};

// The innermost that the program's own code declares.
Name field_of(const HeapGraph& graph, Route route) {
  const auto is_users = [](const RouteStep& step) {
    return step.field != Name::none && !*step.owner->is_library;
  };
  while (route != Route::none && !is_users(graph.step(route))) route = graph.step(route).before;
  return graph.step(route).field;
}

std::vector<std::string> fields_along(const HeapGraph& graph, std::span<const Visit> cycle) {
  std::vector<std::string> fields;
  for (const Visit& visit : cycle) {
    const std::string& field = graph.text(field_of(graph, visit.route));
    if (!field.empty() && (fields.empty() || fields.back() != field)) fields.push_back(field);
  }
  if (fields.size() > 1 && fields.front() == fields.back()) fields.pop_back();
  std::ranges::rotate(fields, std::ranges::min_element(fields));
  return fields;
}

}  // namespace

std::vector<std::string> find_cycle(const HeapGraph& graph, Node start) {
  constexpr std::size_t most_visits = 4096;
  absl::flat_hash_map<Node, std::size_t> depth_of;
  std::vector<Visit> path;
  std::size_t edges_seen = 0;
  const auto enter = [&](Node node, Route route) {
    depth_of[node] = path.size();
    Visit& visit = path.emplace_back(Visit{node, route});
    graph.for_each_edge(node, [&](const HeapGraph::Edge& edge) {
      if (edge.hold >= Hold::shared && ++edges_seen < most_visits) visit.left.push_back(edge);
    });
  };
  for (enter(start, Route::none); !path.empty();) {
    if (path.back().left.empty()) {
      depth_of[path.back().node] = most_visits;
      path.pop_back();
      continue;
    }
    const HeapGraph::Edge edge = path.back().left.back();
    path.back().left.pop_back();
    const auto seen = depth_of.find(edge.to);
    if (seen == depth_of.end()) {
      enter(edge.to, edge.route);
    } else if (seen->second < path.size()) {
      path.push_back({edge.to, edge.route});
      return fields_along(graph, std::span(path).subspan(seen->second + 1));
    }
  }
  return {};
}

// A few blocks of each type are enough to come upon each kind of cycle.
std::vector<LostCycle> find_lost_cycles(const HeapGraph& graph, const BlockIndex& index) {
  std::vector<LostCycle> cycles;
  constexpr int tries_for_each_type = 4;
  constexpr std::size_t most_cycles = 10;
  std::map<BlockKind, int> tries;
  std::set<std::vector<std::string>> seen;
  for (Node cell = 0; cell < index.size() && seen.size() < most_cycles; ++cell) {
    if (!is_lost(index.state(cell)) || graph[cell].strongest != Hold::shared ||
        ++tries[graph[cell].kind] > tries_for_each_type)
      continue;
    std::vector<std::string> fields = find_cycle(graph, cell);
    if (!fields.empty() && seen.insert(fields).second) cycles.push_back({std::move(fields)});
  }
  return cycles;
}

}  // namespace heapspy
