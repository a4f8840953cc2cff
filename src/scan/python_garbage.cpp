#include "scan/python_garbage.h"

#include <algorithm>
#include <utility>

#include "scan/memory_window.h"
#include "scan/pointer_finder.h"

namespace heapspy {
namespace {

// It reads the blocks afresh: a running process may have reused one since its pointers were read.
class GarbageSorter {
 public:
  using Cell = BlockIndex::Cell;

  GarbageSorter(const ProcessImage& image, Heap& heap, const ScanProgress& progress)
      : image_(image),
        heap_(heap),
        index_(heap.index),
        python_(*heap.python),
        progress_(progress) {}

  PythonGarbage run() && {
    index_.for_each([&](Cell cell, AddressRange contents) {
      if (index_.state(cell) == CellState::unreached) add_suspect(cell, contents);
    });
    if (suspects_.empty()) return {};
    read_references();
    subtract_references();
    using enum CellState;
    spread(unreached, in_flux, [](const Suspect& each) { return each.is_in_doubt; });
    spread(unreached, uncollected, [](const Suspect& each) { return each.object.is_tracked; });
    // The collector frees nothing that a lost block points to.
    spread(uncollected, unreached, [&](const Suspect& each) {
      const CellState state = index_.state(each.cell);
      return state == unreached || (state == uncollected && each.unexplained > 0);
    });
    PythonGarbage garbage;
    for (const Suspect& suspect : suspects_) {
      if (index_.state(suspect.cell) != uncollected) continue;
      garbage.bytes += index_.contents(suspect.cell, suspect.start).size();
      garbage.objects += suspect.object ? 1 : 0;
    }
    return garbage;
  }

 private:
  struct Suspect {
    Address start;
    Cell cell;
    PythonObjects::Object object;
    std::uint32_t unexplained = 0;  // Of a tracked object's count.
    bool is_in_doubt = false;
    bool is_subtracted = false;  // Its references have been taken off their targets' counts.
    std::size_t edges_end = 0;
  };

  void check_in() {
    if (++steps_ % (1 << 12) == 0) progress_("sorting out Python's garbage", 0);
  }

  void add_suspect(Cell cell, AddressRange contents) {
    check_in();
    const ByteView start = window_.view(
        contents.start, std::min({contents.size(), PythonObjects::telling_bytes,
                                  image_.occupied.end_of_run(contents.start) - contents.start}));
    Suspect suspect{contents.start, cell, python_.identify(index_, start, contents.size())};
    const std::uint64_t header = suspect.object.header_bytes();
    if (suspect.object.is_tracked)
      suspect.unexplained = static_cast<std::uint32_t>(MemoryWindow::word_at(start, header));
    // Pointers to its header were passed over, which was right only if it is such an object.
    if (const PythonObjects::Object before = python_[cell]; before.is_tracked) {
      suspect.is_in_doubt = !suspect.object || header != before.header_bytes() ||
                            (suspect.object.is_tracked && !has_neighbour(start.first(header)));
    }
    suspect.is_in_doubt |= suspect.object.is_spare;
    suspects_.push_back(suspect);
  }

  // What is left of an object in a reused block is on no list.
  bool has_neighbour(ByteView header) const {
    return std::ranges::any_of(std::array{1, 2}, [&](std::size_t words) {
      const Address link(MemoryWindow::word_at(header, header.size() - words * word_size));
      const auto place = index_.find(link);
      return place && python_.is_list_link(index_, place->cell, link);
    });
  }

  void read_references() {
    PointerFinder finder(image_, heap_);
    for (Suspect& suspect : suspects_) {
      check_in();
      const Address object = suspect.start + suspect.object.header_bytes();
      finder.in_block(
          index_.contents(suspect.cell, suspect.start), [&](const FoundPointer& pointer) {
            const Cell cell = pointer.cell;
            const Address where = pointer.where;
            const bool is_link = suspect.object.is_tracked && where < object &&
                                 object - where <= python::gc_links_bytes;
            if (is_link || index_.state(cell) != CellState::unreached) return;
            const auto target = std::ranges::lower_bound(suspects_, cell, {}, &Suspect::cell);
            edges_.push_back(static_cast<Cell>(target - suspects_.begin()));
            is_reference_.push_back(Address(window_.word(where)) ==
                                    target->start + target->object.header_bytes());
          });
      suspect.edges_end = edges_.size();
    }
  }

  std::size_t first_edge_of(Cell holder) const {
    return holder == 0 ? 0 : suspects_[holder - 1].edges_end;
  }

  std::vector<Cell> those_that(const auto& is_wanted) const {
    std::vector<Cell> found;
    for (Cell each = 0; each < suspects_.size(); ++each) {
      if (is_wanted(suspects_[each])) found.push_back(each);
    }
    return found;
  }

  // The seeds, and all that they lead to by way of suspects that `may_enter` accepts.
  std::vector<bool> reach(std::vector<Cell> waiting, const auto& may_enter) {
    std::vector<bool> is_reached(suspects_.size());
    for (const Cell each : waiting) is_reached[each] = true;
    while (!waiting.empty()) {
      check_in();
      const Cell holder = waiting.back();
      waiting.pop_back();
      for (std::size_t edge = first_edge_of(holder); edge < suspects_[holder].edges_end; ++edge) {
        const Cell target = edges_[edge];
        if (is_reached[target] || !may_enter(suspects_[target])) continue;
        is_reached[target] = true;
        waiting.push_back(target);
      }
    }
    return is_reached;
  }

  // Takes the references in those holders off their targets' counts. False if that changes none.
  bool subtract_references_of(const std::vector<bool>& is_holder) {
    bool has_changed = false;
    for (Cell holder = 0; holder < suspects_.size(); ++holder) {
      if (!is_holder[holder] || std::exchange(suspects_[holder].is_subtracted, true)) continue;
      for (std::size_t edge = first_edge_of(holder); edge < suspects_[holder].edges_end; ++edge) {
        Suspect& target = suspects_[edges_[edge]];
        if (!is_reference_[edge] || target.unexplained == 0) continue;
        --target.unexplained;
        has_changed = true;
      }
    }
    return has_changed;
  }

  // The collector sees the references in tracked objects, and in the arrays and tables that belong
  // to them. Any other, as from a numpy array, keeps its target alive until its holder is freed,
  // and then the next collection can take that too. So only a cycle through one stays for ever.
  void subtract_references() {
    constexpr int most_collections = 8;
    subtract_references_of(
        reach(those_that([](const Suspect& each) { return each.object.is_tracked; }),
              [](const Suspect& each) { return !each.object; }));
    for (int collection = 0; collection < most_collections; ++collection) {
      std::vector<bool> is_freed =
          reach(those_that([](const Suspect& each) { return each.unexplained > 0; }),
                [](const Suspect& /*each*/) { return true; });
      is_freed.flip();
      if (!subtract_references_of(is_freed)) return;
    }
    // Each collection still frees more, so none of the rest is accused of such a cycle.
    subtract_references_of(std::vector(suspects_.size(), true));
  }

  // Changes the state of the seeds, and of all in the first state that they lead to.
  void spread(CellState from, CellState to, const auto& is_seed) {
    const auto is_in = [&](const Suspect& each, CellState state) {
      return index_.state(each.cell) == state;
    };
    const std::vector<bool> is_reached =
        reach(those_that([&](const Suspect& each) {
                return (is_in(each, from) || is_in(each, to)) && is_seed(each);
              }),
              [&](const Suspect& each) { return is_in(each, from); });
    for (Cell each = 0; each < suspects_.size(); ++each) {
      if (is_reached[each]) index_.set_state(suspects_[each].cell, to);
    }
  }

  const ProcessImage& image_;
  const Heap& heap_;
  BlockIndex& index_;
  PythonObjects& python_;
  const ScanProgress& progress_;
  MemoryWindow window_{image_};
  std::vector<Suspect> suspects_;   // In the order of their cells.
  std::vector<Cell> edges_;         // To indices among those.
  std::vector<bool> is_reference_;  // By edge: it points to where an object starts.
  std::uint64_t steps_ = 0;
};

}  // namespace

PythonGarbage mark_python_garbage(const ProcessImage& image, Heap& heap,
                                  const ScanProgress& progress) {
  return heap.python ? GarbageSorter(image, heap, progress).run() : PythonGarbage();
}

}  // namespace heapspy
