#include "scan/reachability.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "scan/sweep.h"

namespace heapspy {

Reachability::Reachability(const ProcessImage& image, Heap& heap, const ScanProgress& progress)
    : image_(image), heap_(heap), index_(heap.index), progress_(progress) {
  read_edges();
  mark_from_roots();
}

void Reachability::read_edges() {
  constexpr std::uint64_t edges_for_each_cell = 12;
  constexpr std::uint64_t free_edges = 1 << 16;
  edges_.reserve(
      std::min<std::uint64_t>(free_edges + edges_for_each_cell * index_.size(), UINT32_MAX));
  holders_.reserve(index_.size());
  edge_ends_.reserve(index_.size() + 1);
  edge_ends_.push_back(0);
  // The first cell that may have more edges than were kept.
  std::atomic<Cell> first_not_kept = index_.size();
  const auto end_cells_before = [&](Cell next) {
    for (Cell cell = static_cast<Cell>(holders_.size()); cell < next; ++cell) {
      const std::uint32_t start = edge_ends_.back();
      const auto end = static_cast<std::uint32_t>(edges_.size());
      holders_.push_back(start < end ? edges_[start] : 0);
      edge_ends_.push_back(end);
    }
  };
  const auto read = [&](PointerFinder& finder, AddressRange piece) {
    const bool is_full = first_not_kept != index_.size();
    finder.search_blocks(piece, [&](Cell /*cell*/, AddressRange /*contents*/) {
      return is_full ? nullptr : &filter_;
    });
  };
  const auto take = [&](const PointerFinder& finder, AddressRange /*piece*/) {
    if (first_not_kept != index_.size()) return;
    for (const FoundPointer& pointer : finder.found()) {
      end_cells_before(pointer.source);
      if (pointer.cell == pointer.source ||
          (edges_.size() > edge_ends_.back() && edges_.back() == pointer.cell))
        continue;
      if (edges_.size() == edges_.capacity()) return first_not_kept.store(pointer.source);
      edges_.push_back(pointer.cell);
    }
  };
  sweep(
      image_, progress_, "reading pointers",
      [&] { return std::make_unique<PointerFinder>(image_, heap_, filter_); }, read, take);
  first_not_kept_ = first_not_kept;
  end_cells_before(index_.size());
}

template <typename Visit>
void Reachability::for_each_edge(Cell cell, const Visit& visit) {
  if (cell < first_not_kept_) {
    for (std::uint32_t edge = edge_ends_[cell]; edge < edge_ends_[cell + 1]; ++edge)
      visit(edges_[edge]);
    return;
  }
  const AddressRange contents = index_.contents(cell);
  note_progress(contents.size() / 64);
  finder_.in_block(contents, [&](const FoundPointer& pointer) { visit(pointer.cell); });
}

void Reachability::for_each_pointer(const Root& root, PointerFinder::Visit visit) {
  finder_.in_bytes(root.words, root.words.size(), Address(), root.nature, visit);
  finder_.in_range(root.range, root.nature, visit);
}

// Until a block is reached, its entry names its first edge. On a long list that halves the misses.
inline void Reachability::set_holder(Cell cell, Cell holder) {
  const Cell next = std::exchange(holders_[cell], holder);
  index_.prefetch(next);
  __builtin_prefetch(&holders_[next]);
  __builtin_prefetch(&edge_ends_[next]);
}

inline void Reachability::note_progress(std::uint64_t work) {
  constexpr std::uint64_t work_between_reports = 1 << 12;
  work_since_report_ += work;
  if (work_since_report_ < work_between_reports) return;
  work_since_report_ = 0;
  progress_("marking", static_cast<double>(marked_) / std::max(index_.size(), 1U));
}

// No cell is in it twice, so a large one is sorted by marking its cells among all.
void Reachability::sort_level() {
  constexpr std::size_t bits = 64;
  if (level_.size() < index_.size() / 1024) {
    std::ranges::sort(level_);
    return;
  }
  std::vector<std::uint64_t> words(index_.size() / bits + 1);
  for (const Cell cell : level_) words[cell / bits] |= std::uint64_t{1} << cell % bits;
  level_.clear();
  for (std::size_t index = 0; index < words.size(); ++index) {
    for (std::uint64_t word = words[index]; word != 0; word &= word - 1)
      level_.push_back(static_cast<Cell>(index * bits + std::countr_zero(word)));
  }
}

// Calls visit(holder, cell) for each edge of the waiting cells, and of those that it adds to them.
// Each level goes in address order, so that blocks that are read again are read many at a time.
template <typename Visit>
void Reachability::spread(std::vector<Cell>& waiting, const Visit& visit) {
  for (level_.clear(); !waiting.empty(); level_.clear()) {
    std::swap(level_, waiting);
    if (level_.size() > 1) sort_level();
    for (const Cell holder : level_) {
      for_each_edge(holder, [&](Cell cell) { visit(holder, cell); });
      note_progress(1);
    }
  }
}

// False if the cell was not unreached.
inline bool Reachability::reach(Cell cell, Cell holder, std::vector<Cell>& waiting) {
  if (index_.state(cell) != CellState::unreached) return false;
  index_.set_state(cell, CellState::reached);
  set_holder(cell, holder);
  if (may_have_edges(cell)) waiting.push_back(cell);
  ++marked_;
  return true;
}

// Breadth first, one kind of root after another, which gives the shortest path from the best kind.
void Reachability::mark_from_roots() {
  // `origin_of` searches a slice again.
  constexpr std::uint64_t slice_size = 4 << 10;
  std::vector<Cell> waiting;
  const std::vector<Root> roots = find_roots(image_, heap_.not_roots, heap_.list_heads);
  for (auto root = roots.begin(); root != roots.end(); ++root) {
    Root slice = *root;
    // Slices overlap by a word, for a pointer that lies across their border.
    for (Address from = root->range.start; from < root->range.end || from == root->range.start;
         from = from + slice_size) {
      slice.range = {from, std::min(root->range.end, from + slice_size + 8)};
      const auto id = static_cast<Cell>(index_.size() + fruitful_roots_.size());
      bool is_fruitful = false;
      for_each_pointer(slice, [&](const FoundPointer& pointer) {
        is_fruitful |= reach(pointer.cell, id, waiting);
      });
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
  std::vector<Cell> waiting;
  const auto add = [&](Cell holder, Cell cell) {
    if (reach(cell, holder, waiting)) visit(cell);
  };
  add(is_in_block ? place->cell : root, pointer.cell);
  spread(waiting, add);
}

void Reachability::spread_state(std::span<const Cell> cells, CellState state) {
  std::vector<Cell> waiting;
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
  std::vector<Cell> waiting;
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
  level_ = std::vector<Cell>();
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
  for_each_pointer(root, [&](const FoundPointer& pointer) {
    if (pointer.cell == cell && !origin.address) origin.address = pointer.where;
  });
  return origin;
}

}  // namespace heapspy
