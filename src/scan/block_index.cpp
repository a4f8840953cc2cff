#include "scan/block_index.h"

#include <algorithm>

#include "scan/process_image.h"

namespace heapspy {

void BlockIndex::begin_segment(std::uint8_t overhead) {
  runs_before_segment_ = runs_.size();
  overhead_ = overhead;
}

void BlockIndex::drop_segment() {
  runs_.resize(runs_before_segment_);
  first_in_page_.resize(runs_.empty() ? 0 : runs_.back().end_page);
  offsets_.resize(runs_.empty() ? 0 : runs_.back().end_cell);
  states_.resize(offsets_.size());
}

void BlockIndex::add(AddressRange range, CellState state) {
  constexpr std::uint64_t longest_gap = 64;  // In pages.
  if (size() >= most_cells) throw ScanAbandoned("the heap has more than a billion blocks");
  const auto is_near = [&](const Run& run) {
    return (range.start - run.range.start) / page_bytes <
           run.end_page - run.first_page + longest_gap;
  };
  if (runs_.size() == runs_before_segment_ || !is_near(runs_.back())) {
    const auto pages = static_cast<std::uint32_t>(first_in_page_.size());
    runs_.push_back({range, size(), size(), pages, pages, overhead_});
  } else if (runs_.back().range.end < range.start) {
    push(runs_.back().range.end, CellState::outside);
  }
  push(range.start, state);
  runs_.back().range.end = range.end;
}

void BlockIndex::push(Address start, CellState state) {
  Run& run = runs_.back();
  for (; run.end_page <= page_of(run, start); ++run.end_page) first_in_page_.push_back(size());
  offsets_.push_back(static_cast<std::uint16_t>(start.value() % page_bytes));
  states_.push_back(state);
  ++run.end_cell;
}

AddressRange BlockIndex::extent() const {
  return runs_.empty() ? AddressRange{}
                       : AddressRange{runs_.front().range.start, runs_.back().range.end};
}

inline const BlockIndex::Run* BlockIndex::run_with(Address address) const {
  const auto run =
      std::ranges::upper_bound(runs_, address, {}, [](const Run& each) { return each.range.end; });
  return run != runs_.end() && address >= run->range.start ? &*run : nullptr;
}

void BlockIndex::prefetch(Address address) const {
  const Run* const run = run_with(address);
  if (run == nullptr || page_of(*run, address) >= run->end_page) return;
  const Cell first = first_in_page_[page_of(*run, address)];
  constexpr std::size_t usual_cells = 32;
  const std::size_t guess = std::min<std::size_t>(
      first + address.value() % page_bytes * usual_cells / page_bytes, size() - 1);
  __builtin_prefetch(&offsets_[guess]);
  __builtin_prefetch(&offsets_[std::min<std::size_t>(first + usual_cells / 2, size() - 1)]);
  __builtin_prefetch(&states_[guess]);
}

std::optional<BlockIndex::Place> BlockIndex::find(Address address) const {
  const Run* const run = run_with(address);
  if (run == nullptr) return std::nullopt;
  const std::uint64_t page = page_of(*run, address);
  if (page >= run->end_page) return Place{run->end_cell - 1, false};
  const Cell first = first_in_page_[page];
  const Cell end = page + 1 < run->end_page ? first_in_page_[page + 1] : run->end_cell;
  const std::uint64_t offset = address.value() % page_bytes;
  // A binary search that has no branch to guess wrong. The cell before the first starts earlier.
  Cell cell = first - 1;
  for (Cell left = end - first + 1; left > 1; left -= left / 2) {
    cell += offsets_[cell + left / 2] <= offset ? left / 2 : 0;
  }
  return Place{cell, cell + 1 != first && offsets_[cell] == offset};
}

std::optional<BlockIndex::Cell> BlockIndex::block_at(Address address) const {
  const auto place = find(address);
  return place && place->is_start && is_block(state(place->cell)) ? std::optional(place->cell)
                                                                  : std::nullopt;
}

Address BlockIndex::start_of(const Run& run, Cell cell) const {
  if (cell == run.end_cell) return run.range.end;
  const auto after = std::upper_bound(first_in_page_.begin() + run.first_page,
                                      first_in_page_.begin() + run.end_page, cell);
  return start_in(run, static_cast<std::uint32_t>(after - first_in_page_.begin() - 1), cell);
}

AddressRange BlockIndex::contents(Cell cell, Address inside) const {
  const Run& run = *run_with(inside);
  const auto page = static_cast<std::uint32_t>(page_of(run, inside));
  const auto start = [&](Cell each) {
    for (const std::uint32_t near : {page, page + 1}) {
      if (near + 1 < run.end_page && first_in_page_[near] <= each &&
          each < first_in_page_[near + 1])
        return start_in(run, near, each);
    }
    return start_of(run, each);
  };
  return {start(cell), start(cell + 1) - run.overhead};
}

AddressRange BlockIndex::contents(Cell cell) const {
  const Run& run = *std::ranges::upper_bound(runs_, cell, {}, &Run::end_cell);
  return {start_of(run, cell), start_of(run, cell + 1) - run.overhead};
}

}  // namespace heapspy
