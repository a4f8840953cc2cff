#include "scan/python_garbage.h"

#include <algorithm>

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
    subtract_visible_references();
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
      finder.in_block(index_.contents(suspect.cell, suspect.start), [&](Cell cell, Address where) {
        const bool is_link =
            suspect.object.is_tracked && where < object && object - where <= python::gc_links_bytes;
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

  // The collector follows the references in tracked objects, and in the arrays and tables that
  // belong to them. Any other reference, as from a numpy array, keeps its target alive for ever.
  void subtract_visible_references() {
    std::vector<bool> is_visible(suspects_.size());
    std::vector<Cell> waiting;
    for (Cell each = 0; each < suspects_.size(); ++each) {
      if (suspects_[each].object.is_tracked) waiting.push_back(each);
    }
    while (!waiting.empty()) {
      check_in();
      const Cell holder = waiting.back();
      waiting.pop_back();
      for (std::size_t edge = first_edge_of(holder); edge < suspects_[holder].edges_end; ++edge) {
        Suspect& target = suspects_[edges_[edge]];
        if (is_reference_[edge] && target.unexplained > 0) --target.unexplained;
        if (target.object || is_visible[edges_[edge]]) continue;
        is_visible[edges_[edge]] = true;
        waiting.push_back(edges_[edge]);
      }
    }
  }

  // Changes the state of the seeds, and of all in the first state that they lead to.
  void spread(CellState from, CellState to, const auto& is_seed) {
    std::vector<Cell> waiting;
    for (Cell each = 0; each < suspects_.size(); ++each) {
      const CellState state = index_.state(suspects_[each].cell);
      if ((state == from || state == to) && is_seed(suspects_[each])) waiting.push_back(each);
    }
    for (const Cell each : waiting) index_.set_state(suspects_[each].cell, to);
    while (!waiting.empty()) {
      check_in();
      const Cell holder = waiting.back();
      waiting.pop_back();
      for (std::size_t edge = first_edge_of(holder); edge < suspects_[holder].edges_end; ++edge) {
        const Cell cell = suspects_[edges_[edge]].cell;
        if (index_.state(cell) != from) continue;
        index_.set_state(cell, to);
        waiting.push_back(edges_[edge]);
      }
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
