#include "holders/untyped.h"

#include <algorithm>
#include <array>
#include <utility>

#include "holders/graph_types.h"
#include "scan/pointer_finder.h"
#include "scan/roots.h"
#include "scan/sweep.h"

namespace heapspy {
namespace {

using Cell = BlockIndex::Cell;

class Guesser {
 public:
  Guesser(const ProcessImage& image, const Heap& heap, GuessedRoots& roots, HeapGraph& graph,
          const ScanProgress& progress)
      : image_(image), heap_(heap), roots_(roots), graph_(graph), progress_(progress) {}

  void add_roots() {
    constexpr std::uint64_t slice_size = 1 << 20;
    PointerFinder finder(image_, heap_, filter_);
    for (const Root& root : find_roots(image_, heap_.not_roots, heap_.list_heads)) {
      const auto add = [&](const FoundPointer& pointer) {
        if (admits(pointer.cell, false))
          roots_.add(root.kind, root.thread, pointer.where, pointer.cell, offset_of(pointer));
      };
      finder.in_bytes(root.words, root.words.size(), Address(), root.nature, add);
      for (Address from = root.range.start; from < root.range.end; from = from + slice_size) {
        finder.in_range({from, std::min(root.range.end, from + slice_size)}, root.nature, add);
        progress_("finding the other pointers", 0);
      }
    }
  }

  void add_blocks() {
    std::vector<Source> sources(heap_.index.size());
    for (Cell cell = 0; cell < sources.size(); ++cell) {
      const HeapGraph::Facts facts = graph_[cell];
      const bool has_type =
          graph_.has_type(cell) && facts.claim != Claim::number && facts.claim != Claim::vtable;
      sources[cell] = has_type                        ? Source::typed
                      : facts.kind != BlockKind::none ? Source::untyped
                                                      : Source::unseen;
    }
    const auto read = [&](Searcher& searcher, AddressRange piece) {
      searcher.unseen.clear();
      searcher.finder.search_blocks(piece, [&](Cell cell, AddressRange contents) {
        if (sources[cell] == Source::unseen && contents.start >= piece.start) {
          searcher.unseen.push_back(
              {cell, describe_untyped(searcher.finder.window(), image_, contents).is_text,
               contents.size()});
        }
        return is_lost(heap_.index.state(cell)) ? nullptr
               : sources[cell] == Source::typed ? &filter_for_typed_
                                                : &filter_;
      });
    };
    std::pair<Cell, Cell> last(absent, absent);
    const auto take = [&](const Searcher& searcher, AddressRange /*piece*/) {
      name_unseen(searcher.unseen);
      const std::vector<FoundPointer>& found = searcher.finder.found();
      for (std::size_t next = 0; next < found.size(); ++next) {
        const Cell soon = found[std::min(next + 16, found.size() - 1)].cell;
        __builtin_prefetch(&graph_[soon]);
        heap_.index.prefetch_cell(soon);
        const FoundPointer& pointer = found[next];
        if (last.first != pointer.source) last = {pointer.source, pointer.source};
        if (std::exchange(last.second, pointer.cell) != pointer.cell)
          add_guess(pointer, sources[pointer.source] == Source::typed);
      }
    };
    sweep(
        image_, progress_, "finding the other pointers",
        [&] { return std::make_unique<Searcher>(image_, heap_, filter_); }, read, take);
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
  // What the graph says of a block. The crew may not ask the graph itself, which changes.
  enum class Source : std::uint8_t { unseen, untyped, typed };
  struct Unseen {
    Cell cell;
    bool is_text;
    std::uint64_t size;
  };
  struct Searcher {
    Searcher(const ProcessImage& image, const Heap& heap, const TargetFilter& filter)
        : finder(image, heap, filter) {}

    PointerFinder finder;
    std::vector<Unseen> unseen;
  };

  void name_unseen(std::span<const Unseen> blocks) {
    for (const auto [cell, is_text, size] : blocks) {
      BlockKind& kind = untyped_kinds_.at(size_class_of(size)).at(is_text ? 1 : 0);
      if (kind == BlockKind::none) kind = graph_.kind({.is_text = is_text, .size = size});
      graph_[cell].kind = kind;
    }
  }

  void add_guess(const FoundPointer& pointer, bool is_from_typed) {
    if (!admits(pointer.cell, is_from_typed)) return;
    is_guessed_[pointer.cell] = true;
    const std::uint64_t offset =
        pointer.where - heap_.index.contents(pointer.source, pointer.where).start;
    graph_.add_edge(pointer.source, pointer.cell,
                    names_.route_to_word(graph_[pointer.source].kind, offset),
                    is_from_typed ? Hold::stray : Hold::guessed, {offset, offset_of(pointer)});
  }

  std::uint64_t offset_of(const FoundPointer& pointer) const {
    return heap_.index.offset_within_page(pointer.cell, pointer.target);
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
  GraphTypes names_{graph_};
  const TargetFilter filter_{heap_.index, [this](Cell cell) { return is_wanted(cell); }};
  // It wants far fewer blocks, and so is quicker.
  const TargetFilter filter_for_typed_{
      heap_.index, [this](Cell cell) { return is_wanted(cell) && !graph_[cell].is_rooted; }};
  // By size class, and whether they are text.
  std::vector<std::array<BlockKind, 2>> untyped_kinds_{HeapCensus().in_use_by_class.size()};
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
  PointerFinder finder(image, heap, TargetFilter(heap.index, [&](Cell cell) {
                         return is_block(heap.index.state(cell));
                       }));
  const RangeSet written = image.globals.without(image.globals.without(image.occupied));
  const RangeSet searched = written.without(heap.not_roots);
  for (const AddressRange range : searched.ranges()) {
    finder.in_range(range, Words::plain, [&](const FoundPointer& pointer) {
      const Module* const module = types.module_at(pointer.where);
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
