#include "scan/python_shutdown.h"

#include <algorithm>

#include "scan/block_types.h"

namespace heapspy {
namespace {

constexpr std::uint64_t debug_header_bytes = 16;  // As under `python -X dev`.

// From 3.12, an object is immortal if the low 32 bits of its count are negative. This has to do
// without the scan's objects, which are not known after the header of a debugging allocator.
bool is_immortal_text(ByteView block, Address text_class) {
  for (std::size_t header = 0; header + python::field::first <= block.size();
       header += debug_header_bytes) {
    if (Address(MemoryWindow::word_at(block, header + python::type_field)) == text_class)
      return static_cast<std::int32_t>(MemoryWindow::word_at(block, header)) < 0;
  }
  return false;
}

std::uint32_t count_of(PythonObjects::Object object, Address block, MemoryWindow& window) {
  return static_cast<std::uint32_t>(window.word(block + object.header_bytes()));
}

}  // namespace

void PythonShutdown::note(const ProcessImage& image, const Heap& heap) {
  held_.clear();
  if (!heap.python) return;
  BlockTypes types(image, heap.python.get());
  MemoryWindow window(image);
  heap.index.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
    const PythonObjects::Object object = (*heap.python)[cell];
    if (!object) return;
    const BlockType& type = types.of_block(cell, contents.start);
    classes_.try_emplace(type.vtable, type);
    // A program may run one interpreter after another. What one has abandoned stays so.
    if (heap.index.state(cell) == CellState::abandoned)
      held_.push_back({contents.start, UINT32_MAX});
    if (heap.index.state(cell) == CellState::reached)
      held_.push_back({contents.start, count_of(object, contents.start, window)});
  });
}

void PythonShutdown::note_dropped_pointers(ByteView words) {
  dropped_.insert(dropped_.end(), words.begin(), words.end());
}

PythonShutdown::Abandoned PythonShutdown::mark_abandoned(const ProcessImage& image, Heap& heap,
                                                         Reachability& reachability) const {
  if (!image.python) return {};
  const Address text_class = image.python->address_of("PyUnicode_Type");
  MemoryWindow window(image);
  const auto has_fallen = [&](BlockIndex::Cell cell, Address block) {
    const auto before = std::ranges::lower_bound(held_, block, {}, &HeldObject::block);
    return before != held_.end() && before->block == block && heap.python && (*heap.python)[cell] &&
           count_of((*heap.python)[cell], block, window) < before->count;
  };
  std::vector<BlockIndex::Cell> cells;
  heap.index.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
    if (heap.index.state(cell) != CellState::unreached) return;
    const std::uint64_t size =
        std::min({contents.size(), debug_header_bytes + python::field::first,
                  image.occupied.end_of_run(contents.start) - contents.start});
    if (is_immortal_text(window.view(contents.start, size), text_class) ||
        has_fallen(cell, contents.start))
      cells.push_back(cell);
  });
  if (!dropped_.empty()) {
    PointerFinder(image, heap)
        .in_bytes(dropped_, dropped_.size(), Address(), Words::plain,
                  [&](const FoundPointer& pointer) { cells.push_back(pointer.cell); });
  }
  if (cells.empty()) return {};
  reachability.spread_state(cells, CellState::abandoned);
  Abandoned abandoned;
  heap.index.for_each([&](BlockIndex::Cell cell, AddressRange contents) {
    if (heap.index.state(cell) != CellState::abandoned) return;
    abandoned.bytes += contents.size();
    ++abandoned.blocks;
  });
  return abandoned;
}

const BlockType& PythonShutdown::as_before(const BlockType& type) const {
  const auto found = classes_.find(type.vtable);
  return found != classes_.end() ? found->second : type;
}

}  // namespace heapspy
