#pragma once

#include <optional>
#include <vector>

#include "base/range_set.h"
#include "scan/large_array.h"

namespace heapspy {

enum class CellState : std::uint8_t {
  outside,
  free,
  unreached,
  reached,
  in_flux,      // It was not reached, and then was changed, freed or pointed to.
  uncollected,  // It was not reached, and Python's garbage collector will free it.
  abandoned,    // It was not reached, because Python has dropped it while it shut down.
  unchecked,    // It was not reached, and that could not be confirmed.
  lost_directly,
  lost_indirectly
};

constexpr bool is_block(CellState state) {
  return state >= CellState::unreached;
}
constexpr bool is_lost(CellState state) {
  return state >= CellState::lost_directly;
}

// Memory cut into numbered cells, in address order: blocks, and the holes between them. A cell
// takes three bytes here, and finding one by any address inside it takes about two cache misses.
class BlockIndex {
 public:
  using Cell = std::uint32_t;
  static constexpr Cell most_cells = 1U << 30;

  struct Place {
    Cell cell;
    bool is_start;
  };

  // The cells of a segment end with `overhead` bytes that are not theirs to use.
  void begin_segment(std::uint8_t overhead);
  // Takes back all that was added since then.
  void drop_segment();
  // Above all that was added before. Throws ScanAbandoned past the limit.
  void add(AddressRange range, CellState state);

  Cell size() const { return static_cast<Cell>(states_.size()); }
  AddressRange extent() const;
  CellState state(Cell cell) const { return states_[cell]; }
  void set_state(Cell cell, CellState state) { states_[cell] = state; }

  std::optional<Place> find(Address address) const {
    const Run* const run = run_with(address);
    return run != nullptr ? std::optional(find_in(*run, address)) : std::nullopt;
  }
  // Starts to load what `find` will need.
  void prefetch(Address address) const;
  void prefetch(Cell cell) const { __builtin_prefetch(&states_[cell]); }
  // The same for `offset_within_page` too.
  void prefetch_cell(Cell cell) const {
    prefetch(cell);
    __builtin_prefetch(&offsets_[cell]);
  }
  // How far into its cell an address lies, less any whole pages.
  std::uint64_t offset_within_page(Cell cell, Address inside) const {
    return (inside.value() - offsets_[cell]) % page_bytes;
  }
  // The block that starts exactly here.
  std::optional<Cell> block_at(Address address) const {
    const auto place = find(address);
    return place && place->is_start && is_block(state(place->cell)) ? std::optional(place->cell)
                                                                    : std::nullopt;
  }
  AddressRange contents(Cell cell) const;
  // The same, and quicker for a small cell, given an address inside it.
  AddressRange contents(Cell cell, Address inside) const;

  // Calls visit(cell, contents) for each, in order.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for_each_in(everywhere, visit);
  }
  // The same for those that have any byte in the range.
  template <typename Visit>
  void for_each_in(AddressRange range, const Visit& visit) const {
    for (const Run* next = first_run_after(range.start);
         next != runs_.data() + runs_.size() && next->range.start < range.end; ++next) {
      const Run run = *next;
      const Address from = std::max(range.start, run.range.start);
      Cell cell = find_in(run, from).cell;
      Address start = start_of(run, cell);
      auto page = static_cast<std::uint32_t>(page_of(run, start));
      Address page_start = start.align_down(page_bytes);
      for (Cell page_end = end_of_page(run, page); cell < run.end_cell && start < range.end;
           ++cell) {
        for (; cell + 1 == page_end && page_end != run.end_cell;
             page_start = page_start + page_bytes)
          page_end = end_of_page(run, ++page);
        const Address end =
            cell + 1 < run.end_cell ? page_start + offsets_[cell + 1] : run.range.end;
        visit(cell, AddressRange{start, end - run.overhead});
        start = end;
      }
    }
  }

 private:
  static constexpr std::uint64_t page_bytes = 4096;

  // Cells that lie close enough together to share a table of pages.
  struct Run {
    AddressRange range;
    Cell first_cell;
    Cell end_cell;
    std::uint32_t first_page;
    std::uint32_t end_page;
    std::uint8_t overhead;
  };

  // The first that ends beyond the address. Pointers lead to runs in no order, so this and
  // `find_in` are binary searches that have no branch to guess wrong.
  const Run* first_run_after(Address address) const {
    if (runs_.empty()) return runs_.data();
    const Run* run = runs_.data();
    for (std::size_t left = runs_.size(); left > 1; left -= left / 2)
      run += run[left / 2 - 1].range.end <= address ? left / 2 : 0;
    return run + (run->range.end <= address ? 1 : 0);
  }
  const Run* run_with(Address address) const {
    const Run* const run = first_run_after(address);
    return run != runs_.data() + runs_.size() && address >= run->range.start ? run : nullptr;
  }
  Place find_in(const Run& run, Address address) const {
    const std::uint64_t page = page_of(run, address);
    if (page >= run.end_page) return {run.end_cell - 1, false};
    const Cell first = first_in_page_[page];
    const std::uint64_t offset = address.value() % page_bytes;
    Cell cell = first - 1;  // It starts earlier.
    for (Cell left = end_of_page(run, page) - first + 1; left > 1; left -= left / 2)
      cell += offsets_[cell + left / 2] <= offset ? left / 2 : 0;
    return {cell, cell + 1 != first && offsets_[cell] == offset};
  }
  // The first cell that starts after the page.
  Cell end_of_page(const Run& run, std::uint64_t page) const {
    return page + 1 < run.end_page ? first_in_page_[page + 1] : run.end_cell;
  }
  static std::uint64_t page_of(const Run& run, Address address) {
    return run.first_page + (address - run.range.start.align_down(page_bytes)) / page_bytes;
  }
  void push(Address start, CellState state);
  Address start_of(const Run& run, Cell cell) const;
  Address start_in(const Run& run, std::uint32_t page, Cell cell) const {
    return run.range.start.align_down(page_bytes) + (page - run.first_page) * page_bytes +
           offsets_[cell];
  }

  std::vector<Run> runs_;
  std::vector<Cell> first_in_page_;    // The first cell that starts in the page, or after it.
  LargeArray<std::uint16_t> offsets_;  // Of each cell's start, within its page.
  LargeArray<CellState> states_;
  std::size_t runs_before_segment_ = 0;
  std::uint8_t overhead_ = 0;
};

}  // namespace heapspy
