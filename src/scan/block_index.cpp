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

void BlockIndex::prefetch(Address address) const {
  const Run* const run = run_with(address);
  if (run == nullptr || page_of(*run, address) >= run->end_page) return;
  const std::uint64_t page = page_of(*run, address);
  const Cell first = first_in_page_[page];
  const Cell count = end_of_page(*run, page) - first;
  // A search starts in the middle, and ends near the cell.
  __builtin_prefetch(offsets_.data() + first + count / 2);
  __builtin_prefetch(offsets_.data() + first + address.value() % page_bytes * count / page_bytes);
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
