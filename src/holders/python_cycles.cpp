#include "holders/python_walk.h"
#include "scan/pointer_finder.h"

namespace heapspy {

// The scan takes any word for a pointer, so a stale one makes a cycle look held. The collector goes
// by counts instead, and so does this.
void PythonWalk::add_garbage() {
  const Node root = graph_.add_root({.kind = RouteStep::Kind::nameless_root,
                                     .text = graph_.name("cycles that await the garbage collector"),
                                     .is_internal = true,
                                     .is_garbage = true},
                                    0);
  const std::vector<bool> is_garbage = find_garbage_by_counts();
  for (Cell cell = 0; cell < index_.size(); ++cell) {
    if (index_.state(cell) != CellState::uncollected && !is_garbage[cell]) continue;
    graph_.add_edge(root, cell, Route::none, Hold::sole);
    graph_[cell].is_rooted = true;
  }
}

// The scan has reached it, and no name of the program's does.
bool PythonWalk::is_nameless(Node node) const {
  return !graph_[node].is_rooted &&
         (!graph_.is_cell(node) || index_.state(node) == CellState::reached ||
          index_.state(node) == CellState::in_flux);
}

bool PythonWalk::may_be_in_cycle(Node node) const {
  return graph_.is_cell(node) && objects_[node].is_tracked && is_nameless(node);
}

// To each object that may be in a cycle, from others like it and from known garbage.
LargeArray<std::uint32_t> PythonWalk::count_inner_references() {
  LargeArray<std::uint32_t> counts(index_.size());
  PointerFinder finder(image_, heap_,
                       TargetFilter(index_, [this](Cell cell) { return may_be_in_cycle(cell); }));
  index_.for_each([&](Cell cell, AddressRange contents) {
    // Known garbage has no edges.
    if (index_.state(cell) == CellState::uncollected) {
      tick();
      finder.in_block(contents, [&](const FoundPointer& found) {
        if (may_be_in_cycle(found.cell) && object_at(pointer(found.where)) == found.cell)
          ++counts[found.cell];
      });
    }
    if (!may_be_in_cycle(cell)) return;
    const bool is_function = objects_.class_of(objects_[cell]).shape == python::Shape::function;
    graph_.for_each_edge(cell, [&](const HeapGraph::Edge& edge) {
      // A function's named edges are shortcuts, beside those of its fields.
      const bool is_shortcut = is_function && edge.route != internal_ && edge.route != Route::none;
      if (!is_shortcut && may_be_in_cycle(edge.to)) ++counts[edge.to];
    });
  });
  return counts;
}

// An object is garbage if those references are all that it has, and the same goes for all that
// leads to it. More of them than its count means that some are borrowed, and proves nothing.
std::vector<bool> PythonWalk::find_garbage_by_counts() {
  const LargeArray<std::uint32_t> inner = count_inner_references();
  std::vector<Node> held;
  std::vector<Node> explained;
  index_.for_each([&](Cell cell, AddressRange contents) {
    if (!may_be_in_cycle(cell)) return;
    tick();
    const bool is_explained =
        inner[cell] != 0 &&
        memory_.read<std::uint32_t>(contents.start + objects_[cell].header_bytes()) == inner[cell];
    (is_explained ? explained : held).push_back(cell);
  });
  std::vector<bool> is_seen(graph_.size());
  std::vector<bool> is_garbage(graph_.size());
  for (std::vector<Node>* const waiting : {&held, &explained}) {
    while (!waiting->empty()) {
      const Node node = waiting->back();
      waiting->pop_back();
      if (is_seen[node] || !is_nameless(node)) continue;
      is_seen[node] = true;
      is_garbage[node] = waiting == &explained;
      graph_.for_each_edge(node, [&](const HeapGraph::Edge& edge) { waiting->push_back(edge.to); });
      tick();
    }
  }
  return is_garbage;
}

}  // namespace heapspy
