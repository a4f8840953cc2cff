#include "holders/untyped.h"

#include <algorithm>
#include <utility>

#include "holders/graph_types.h"
#include "scan/pointer_finder.h"
#include "scan/roots.h"

namespace heapspy {
namespace {

using Cell = BlockIndex::Cell;

class Guesser {
 public:
  Guesser(const ProcessImage& image, const Heap& heap, GuessedRoots& roots, HeapGraph& graph,
          const ScanProgress& progress)
      : image_(image),
        heap_(heap),
        roots_(roots),
        graph_(graph),
        progress_(progress),
        finder_(image, heap, [&](Cell cell) { return is_wanted(cell); }),
        typed_finder_(image, heap,
                      [&](Cell cell) { return is_wanted(cell) && !graph[cell].is_rooted; }) {}

  void add_roots() {
    constexpr std::uint64_t slice_size = 1 << 20;
    for (const Root& root : find_roots(image_, heap_.not_roots, heap_.list_heads)) {
      const auto add = [&](Cell cell, Address where) {
        if (admits(cell, false))
          roots_.add(root.kind, root.thread, where, cell, offset_of(finder_, cell, where));
      };
      finder_.in_bytes(root.words, root.words.size(), Address(), root.may_hold_chunks, add);
      for (Address from = root.range.start; from < root.range.end; from = from + slice_size) {
        finder_.in_range({from, std::min(root.range.end, from + slice_size)}, root.may_hold_chunks,
                         add);
        progress_("finding the other pointers", 0);
      }
    }
  }

  void add_blocks() {
    constexpr Cell cells_between_reports = 1 << 12;
    MemoryWindow window(image_);
    heap_.index.for_each([&](Cell cell, AddressRange contents) {
      if (cell % cells_between_reports == 0)
        progress_("finding the other pointers", static_cast<double>(cell) / heap_.index.size());
      if (!is_block(heap_.index.state(cell))) return;
      if (graph_[cell].kind == BlockKind::none)
        graph_[cell].kind = graph_.kind(describe_untyped(window, image_, contents));
      if (is_lost(heap_.index.state(cell))) return;
      const Claim claim = graph_[cell].claim;
      const bool has_type = graph_.facts_of(graph_[cell].kind).name != Name::none &&
                            claim != Claim::number && claim != Claim::vtable;
      Cell last = cell;
      PointerFinder& finder = has_type ? typed_finder_ : finder_;
      finder.in_block(contents, [&](Cell other, Address where) {
        if (std::exchange(last, other) == other || !admits(other, has_type)) return;
        is_guessed_[other] = true;
        const std::uint64_t offset = where - contents.start;
        graph_.add_edge(cell, other, names_.route_to_word(graph_[cell].kind, offset),
                        has_type ? Hold::stray : Hold::guessed,
                        {offset, offset_of(finder, other, where)});
      });
    });
  }

  void add_hidden_pointers() {
    for (const HiddenPointer& pointer : heap_.hidden_pointers) {
      if (!is_wanted(pointer.cell) || graph_[pointer.cell].is_rooted) continue;
      const auto place = heap_.index.find(pointer.where);
      if (place && is_block(heap_.index.state(place->cell))) {
        graph_.add_edge(place->cell, pointer.cell, graph_.unknown_route(), Hold::guessed);
      } else {
        roots_.add(pointer.root, pointer.thread, pointer.where, pointer.cell);
      }
    }
  }

 private:
  // 0 for a pointer that is no aligned word, since those count only if they are to a start.
  std::uint64_t offset_of(PointerFinder& finder, Cell cell, Address where) const {
    const Address target = finder.target_at(where);
    return extent_.contains(target) ? heap_.index.offset_within_page(cell, target) : 0;
  }

  bool is_wanted(Cell cell) const {
    const CellState state = heap_.index.state(cell);
    return is_block(state) && !is_lost(state) &&
           (!graph_[cell].is_rooted ||
            (graph_[cell].strongest <= Hold::raw && graph_[cell].claim != Claim::number));
  }

  // A guess takes nothing from a plain pointer, but may show that it only points into a list. In a
  // heap that is all pointers, each block gets at least one.
  bool admits(Cell cell, bool is_from_typed) const {
    const bool has_room = graph_.edge_count() < most_edges_ || !is_guessed_[cell];
    return has_room && is_wanted(cell) && !(is_from_typed && graph_[cell].is_rooted);
  }

  const ProcessImage& image_;
  const Heap& heap_;
  GuessedRoots& roots_;
  HeapGraph& graph_;
  const ScanProgress& progress_;
  std::vector<bool> is_guessed_ = std::vector<bool>(heap_.index.size());  // By a block.
  const AddressRange extent_ = heap_.index.extent();
  GraphTypes names_{graph_};
  PointerFinder finder_;
  PointerFinder typed_finder_;  // It wants far fewer blocks, and so is quicker.
  const std::size_t most_edges_ =
      graph_.edge_count() + 2 * std::size_t{heap_.index.size()} + (1 << 20);
};

}  // namespace

KindFacts describe_untyped(MemoryWindow& window, const ProcessImage& image, AddressRange contents) {
  constexpr std::size_t shortest_text = 8;
  // Some kinds of string start with their length.
  constexpr std::size_t longest_header = 8;
  KindFacts facts{.size = contents.size()};
  const std::size_t size = std::min<std::uint64_t>(contents.size(), longest_header + shortest_text);
  if (!window.holds(contents.start, size) &&
      (!image.occupied.contains(contents.start) || !window.try_view(contents.start, size)))
    return facts;
  std::size_t run = 0;
  for (const std::uint8_t byte : window.view(contents.start, size)) {
    run =
        (byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\r' || byte == '\t' ? run + 1 : 0;
    facts.is_text |= run == shortest_text;
  }
  return facts;
}

std::vector<const Module*> find_holding_modules(const ProcessImage& image, const Heap& heap,
                                                const ProgramTypes& types) {
  std::vector<const Module*> modules;
  PointerFinder finder(image, heap, [&](Cell cell) { return is_block(heap.index.state(cell)); });
  const RangeSet written = image.globals.without(image.globals.without(image.occupied));
  const RangeSet searched = written.without(heap.not_roots);
  for (const AddressRange range : searched.ranges()) {
    finder.in_range(range, false, [&](Cell /*cell*/, Address where) {
      const Module* const module = types.module_at(where);
      if (module != nullptr && (modules.empty() || modules.back() != module))
        modules.push_back(module);
    });
  }
  return modules;
}

void add_guesses(const ProcessImage& image, const Heap& heap, GuessedRoots& roots, HeapGraph& graph,
                 const ScanProgress& progress) {
  Guesser guesser(image, heap, roots, graph, progress);
  guesser.add_roots();
  guesser.add_blocks();
  guesser.add_hidden_pointers();
}

}  // namespace heapspy
