#include "scan/reachability.h"

#include <algorithm>
#include <utility>

namespace heapspy {

Reachability::Reachability(const ProcessImage& image, Heap& heap, const ScanProgress& progress)
    : image_(image),
      heap_(heap),
      index_(heap.index),
      progress_(progress),
      finder_(image, heap),
      holders_(heap.index.size()) {
  read_edges();
  constexpr std::ptrdiff_t many = 1 << 17;
  finder_.pass_over_reached(std::ranges::count_if(edge_ends_, [](std::uint32_t end) {
                              return (end & not_kept) != 0;
                            }) > many);
  mark_from_roots();
  finder_.pass_over_reached(false);
}

void Reachability::read_edges() {
  constexpr std::uint64_t bytes_per_edge = 12 * sizeof(Cell);
  constexpr std::uint64_t free_edges = 1 << 16;
  constexpr std::uint64_t bytes_between_reports = 4 << 20;
  // A large block takes few system calls for its size.
  constexpr std::uint64_t largest_kept = 16 << 10;
  edges_.reserve(std::min<std::uint64_t>(
      free_edges + heap_.walked.bytes_in(everywhere) / bytes_per_edge + index_.size() / 4,
      not_kept - 1));
  edge_ends_.reserve(index_.size() + 1);
  edge_ends_.push_back(0);
  std::uint64_t bytes = 0;

  index_.for_each([&](Cell cell, AddressRange contents) {
    const std::size_t start = edges_.size();
    bool is_kept = !is_block(index_.state(cell));
    if (!is_kept && contents.size() <= largest_kept) {
      const std::uint64_t before = std::exchange(bytes, bytes + contents.size() + 8);
      if (before / bytes_between_reports != bytes / bytes_between_reports) {
        progress_("reading pointers", static_cast<double>(cell) / index_.size());
      }
      const std::uint64_t allowed =
          std::min<std::uint64_t>(free_edges + bytes / bytes_per_edge, edges_.capacity());
      is_kept =
          start + contents.size() / 8 <= allowed || start + finder_.estimate(contents) <= allowed;
      if (is_kept) {
        finder_.in_block(contents, [&](Cell other, Address /*where*/) {
          is_kept &= edges_.size() < allowed;
          if (is_kept && other != cell && (edges_.size() == start || edges_.back() != other))
            edges_.push_back(other);
        });
      }
      if (!is_kept) edges_.resize(start);
      if (edges_.size() > start) holders_[cell] = edges_[start];
    }
    edge_ends_.push_back(static_cast<std::uint32_t>(edges_.size()) | (is_kept ? 0 : not_kept));
  });
}

template <typename Visit>
void Reachability::for_each_edge(Cell cell, const Visit& visit) {
  if ((edge_ends_[cell + 1] & not_kept) == 0) {
    for (std::uint32_t edge = edge_ends_[cell] & ~not_kept; edge < edge_ends_[cell + 1]; ++edge)
      visit(edges_[edge]);
    return;
  }
  const AddressRange contents = index_.contents(cell);
  note_progress(contents.size() / 64);
  finder_.in_block(contents, [&](Cell other, Address /*where*/) { visit(other); });
}

template <typename Visit>
void Reachability::for_each_pointer(const Root& root, const Visit& visit) {
  finder_.in_bytes(root.words, root.words.size(), Address(), root.may_hold_chunks, visit);
  finder_.in_range(root.range, root.may_hold_chunks, visit);
}

// Until a block is reached, its entry names its first edge. On a long list that halves the misses.
void Reachability::set_holder(Cell cell, Cell holder) {
  const Cell next = std::exchange(holders_[cell], holder);
  index_.prefetch(next);
  __builtin_prefetch(&holders_[next]);
  __builtin_prefetch(&edge_ends_[next]);
}

void Reachability::note_progress(std::uint64_t work) {
  constexpr std::uint64_t work_between_reports = 1 << 12;
  work_since_report_ += work;
  if (work_since_report_ < work_between_reports) return;
  work_since_report_ = 0;
  progress_("marking", static_cast<double>(marked_) / std::max(index_.size(), 1U));
}

// Calls visit(holder, cell) for each edge of the waiting cells, and of those that it adds to them.
// Each level goes in address order, so that blocks that are read again are read many at a time.
template <typename Visit>
void Reachability::spread(std::deque<Cell>& waiting, const Visit& visit) {
  while (!waiting.empty()) {
    if (waiting.size() > 1) std::ranges::sort(waiting);
    for (std::size_t left = waiting.size(); left > 0; --left, waiting.pop_front()) {
      const Cell holder = waiting.front();
      for_each_edge(holder, [&](Cell cell) { visit(holder, cell); });
      note_progress(1);
    }
  }
}

// False if the cell was not unreached.
inline bool Reachability::reach(Cell cell, Cell holder, std::deque<Cell>& waiting) {
  if (index_.state(cell) != CellState::unreached) return false;
  index_.set_state(cell, CellState::reached);
  set_holder(cell, holder);
  if (may_have_edges(cell)) waiting.push_back(cell);
  ++marked_;
  return true;
}

// Breadth first, one kind of root after another, which gives the shortest path from the best kind.
void Reachability::mark_from_roots() {
  constexpr std::uint64_t slice_size = 64 << 10;
  std::deque<Cell> waiting;
  const std::vector<Root> roots = find_roots(image_, heap_.not_roots, heap_.list_heads);
  for (auto root = roots.begin(); root != roots.end(); ++root) {
    Root slice = *root;
    // Slices overlap by a word, for a pointer that lies across their border.
    for (Address from = root->range.start; from < root->range.end || from == root->range.start;
         from = from + slice_size) {
      slice.range = {from, std::min(root->range.end, from + slice_size + 8)};
      const auto id = static_cast<Cell>(index_.size() + fruitful_roots_.size());
      bool is_fruitful = false;
      for_each_pointer(
          slice, [&](Cell cell, Address /*where*/) { is_fruitful |= reach(cell, id, waiting); });
      if (is_fruitful) fruitful_roots_.push_back(slice);
      note_progress(1 + slice.range.size() / 64);
    }
    if (root + 1 != roots.end() && root[1].kind == root->kind) continue;
    spread(waiting, [&](Cell holder, Cell cell) { reach(cell, holder, waiting); });
  }
}

void Reachability::mark_from(const HiddenPointer& pointer, const std::function<void(Cell)>& visit) {
  const auto place = index_.find(pointer.where);
  const bool is_in_block = place && index_.state(place->cell) == CellState::reached;
  const auto root = static_cast<Cell>(index_.size() + fruitful_roots_.size());
  if (!is_in_block)
    fruitful_roots_.push_back({pointer.root, pointer.thread, {pointer.where, pointer.where}, {}});
  std::deque<Cell> waiting;
  const auto add = [&](Cell holder, Cell cell) {
    if (reach(cell, holder, waiting)) visit(cell);
  };
  add(is_in_block ? place->cell : root, pointer.cell);
  spread(waiting, add);
}

void Reachability::spread_state(std::span<const Cell> cells, CellState state) {
  std::deque<Cell> waiting;
  const auto reach = [&](Cell /*holder*/, Cell cell) {
    if (index_.state(cell) != CellState::unreached) return;
    index_.set_state(cell, state);
    waiting.push_back(cell);
  };
  for (const Cell cell : cells) reach(cell, cell);
  spread(waiting, reach);
}

// Each lost block leads all that it reaches, earlier leaders included, so a cycle has one leader.
void Reachability::mark_lost() {
  std::deque<Cell> waiting;
  for (Cell leader = 0; leader < index_.size(); ++leader) {
    if (index_.state(leader) != CellState::unreached) continue;
    index_.set_state(leader, CellState::lost_directly);
    ++marked_;
    waiting.push_back(leader);
    spread(waiting, [&](Cell /*holder*/, Cell cell) {
      const CellState state = index_.state(cell);
      if (cell == leader || (state != CellState::unreached && state != CellState::lost_directly))
        return;
      index_.set_state(cell, CellState::lost_indirectly);
      set_holder(cell, leader);
      marked_ += state == CellState::unreached ? 1 : 0;
      if (state == CellState::unreached && may_have_edges(cell)) waiting.push_back(cell);
    });
  }
  edges_ = LargeArray<Cell>();
  edge_ends_ = LargeArray<std::uint32_t>();
}

Reachability::Cell Reachability::leader_of(Cell cell) {
  Cell leader = cell;
  while (index_.state(leader) == CellState::lost_indirectly) leader = holders_[leader];
  while (cell != leader) cell = std::exchange(holders_[cell], leader);
  return leader;
}

Reachability::Origin Reachability::origin_of(Cell cell) {
  const Root& root = fruitful_roots_.at(holders_[cell] - index_.size());
  // The root of a hidden pointer is an empty range at its place.
  Origin origin{root.kind, root.thread, root.range.size() == 0 ? root.range.start : Address()};
  for_each_pointer(root, [&](Cell other, Address where) {
    if (other == cell && !origin.address) origin.address = where;
  });
  return origin;
}

}  // namespace heapspy
