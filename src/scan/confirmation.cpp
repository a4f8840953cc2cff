#include "scan/confirmation.h"

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <optional>

#include "base/clock.h"
#include "scan/paused_image.h"
#include "scan/sightings.h"

namespace heapspy {
namespace {

std::uint32_t hash_of(ByteView bytes) {
  return static_cast<std::uint32_t>(
      absl::HashOf(absl::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())));
}

// A pointer that keeps moving among many places is at each for a share of the time, and a pass that
// reads them one by one misses it with a chance of up to 1/e. After this many passes, that leaves
// less than 1 in 100,000 of not having seen it twice.
constexpr int passes_to_be_sure = 16;

// Each pass has these steps, in this order:
//   1. Every page is searched for pointers to candidates, and hashed to learn which ones change.
//   2. In one pass only, a pause gives the registers, the stacks and as many of the changing pages
//      as fit. The allocators' records among them say which candidates were free just then. That
//      is no proof for the rest: a pointer may have moved to a page that had never changed.
//   3. The heap is walked afresh, while candidates are being dropped, and at the end. A candidate
//      whose holder has just freed it shows here, and so does one that was never a block but came
//      from a stale header.
// If the process has slept through a search and a walk, they show one moment, which is proof.
class Confirmation {
 public:
  using Cell = BlockIndex::Cell;

  Confirmation(ProcessImage& image, Heap& heap, Reachability& reachability,
               const ScanProgress& progress)
      : image_(image), heap_(heap), reachability_(reachability), progress_(progress) {}

  std::uint64_t run(const ConfirmationTerms& terms, const std::function<void()>& examine) {
    for (Cell cell = 0; cell < heap_.index.size(); ++cell) {
      if (heap_.index.state(cell) == CellState::unreached) candidates_.push_back({cell});
    }
    if (compare_contents() == 0) return 1;
    finder_.emplace(image_, heap_);
    filtered_ = candidates_.size();
    is_proven_ = has_slept_since(terms.sleep_mark);
    if (is_proven_) {
      look_in_pause();
      judge_sightings();
    } else {
      settle(Deadline(terms.patience));
    }
    if (examine) {
      examine();
      compare_contents();
    }
    // Blocks of one size could all have been on the move only if each had evaded each pass.
    return is_proven_ ? 1 : (passes_to_be_sure + pass_ - 1) / pass_;
  }

 private:
  void settle(const Deadline& patience) {
    // These two are for a heap so large that the time is up after a few passes.
    constexpr int fewest_passes = 4;
    constexpr int fewest_passes_before_giving_up = 12;
    while (true) {
      const bool may_be_last = ++pass_ >= (patience.passed() ? fewest_passes : passes_to_be_sure);
      make_pass(may_be_last);
      if (compare_contents() == 0 || is_proven_) return;
      if (!may_be_last || !has_paused_) continue;
      const std::vector<Cell> unsettled = unsettled_candidates();
      if (last_walk_ == pass_ && unsettled.empty()) return;
      if (pass_ >= fewest_passes_before_giving_up && patience.passed()) {
        reachability_.spread_state(unsettled, CellState::unchecked);
        return;
      }
    }
  }

  void make_pass(bool may_be_last) {
    // Only the pause shows where the threads have gone to sleep, and there is just one.
    const auto sleep_mark = has_paused_ ? std::nullopt : image_.sleep_mark();
    image_.refresh();
    if (candidates_.size() < filtered_ / 2) {
      filtered_ = candidates_.size();
      finder_.emplace(image_, heap_);
    }
    search_roots(std::nullopt);
    if (!has_paused_) hash_records();
    const bool has_slept = has_slept_since(sleep_mark);
    if (!has_slept && is_time_to_pause()) look_in_pause();
    const bool is_walked =
        (has_slept || may_be_last || pass_ <= last_drop_ + 2) && compare_with_new_walk();
    if (is_walked) last_walk_ = pass_;
    is_proven_ = has_slept && is_walked && has_slept_since(sleep_mark);
    if (is_proven_) look_in_pause();
    judge_sightings();
  }

  bool has_slept_since(std::optional<std::uint64_t> mark) const {
    return mark && mark == image_.sleep_mark();
  }

  struct Page {
    std::uint32_t hash = 0;
    std::uint32_t size = 0;  // A root may end within the page.
    bool is_hot = false;     // It has been seen to change.
    bool is_clear = false;   // Unless it changes, it holds no candidate.
    Words nature = Words::plain;
  };

  struct Candidate {
    Cell cell;
    std::uint32_t hash = 0;
  };

  const Heap& latest() const { return latest_ ? *latest_ : heap_; }

  template <typename Visit>
  void for_each_candidate(const Visit& visit) {
    for (Candidate& candidate : candidates_) {
      if (heap_.index.state(candidate.cell) == CellState::unreached)
        visit(candidate, heap_.index.contents(candidate.cell));
    }
  }

  void drop(Cell cell) {
    if (heap_.index.state(cell) != CellState::unreached) return;
    last_drop_ = pass_;
    drops_.emplace_back(pass_, heap_.index.contents(cell).size());
    reachability_.spread_state({&cell, 1}, CellState::in_flux);
  }

  // Free memory is full of stale pointers, and they come to count as it is handed out again. A word
  // that has been there all along has evaded no pass, so it is no sign that other blocks do.
  void drop_for(const Sightings::Word& word) {
    if (!sightings_.was_in_first_pass(word)) return drop(word.cell);
    if (heap_.index.state(word.cell) == CellState::unreached)
      reachability_.spread_state({&word.cell, 1}, CellState::in_flux);
  }

  void judge_sightings() {
    for (const Sightings::Word& word : sightings_.end_pass(latest().index, is_proven_))
      drop_for(word);
  }

  // Candidates do not hold each other, and neither does free memory. What was free at the last walk
  // may be in use by now, if its page changes. False if the word has not settled anything.
  bool weigh(Cell cell, Address where, std::uint64_t word, bool is_hot) {
    const auto first = heap_.index.find(where);
    if (first && heap_.index.state(first->cell) == CellState::unreached) return false;
    const AddressRange block = heap_.index.contents(cell);
    const Address target(word & address_bits);
    using enum Sightings::Aim;
    const auto aim = target <= block.start || target > block.end ? start
                     : target + word_size == block.end           ? last_word
                                                                 : inside;
    const auto place = latest().index.find(where);
    const bool is_free = place && latest().index.state(place->cell) == CellState::free && !is_hot;
    const Sightings::Word sighting{where, target, cell, aim};
    if (aim != start || is_free) {
      sightings_.add(sighting);
      return false;
    }
    drop_for(sighting);
    return true;
  }

  void search_page(ByteView bytes, AddressRange range, Words nature) {
    const std::uint32_t hash = hash_of(bytes);
    Page& page =
        pages_.try_emplace(range.start, Page{.hash = hash, .nature = nature}).first->second;
    const bool has_changed = is_in_pause_ || std::exchange(page.hash, hash) != hash;
    if (!has_changed && page.is_clear) return;
    page.is_hot |= has_changed && !is_in_pause_;
    page.size = static_cast<std::uint32_t>(range.size());
    page.is_clear = true;
    const auto check = [&](const FoundPointer& pointer) {
      const auto [cell, source, where, target] = pointer;
      if (heap_.index.state(cell) != CellState::unreached) return;
      page.is_clear &=
          weigh(cell, where, MemoryWindow::word_at(bytes, where - range.start), page.is_hot);
    };
    finder_->in_bytes(bytes, range.size(), range.start, nature, check);
    // The walk has followed each free list that stands still.
    if (!page.is_hot) return;
    for (std::size_t offset = 0; offset + word_size <= range.size(); offset += word_size) {
      finder_->in_link(MemoryWindow::word_at(bytes, offset), range.start + offset,
                       [&](const FoundPointer& pointer) {
                         const auto place = latest().index.find(pointer.where);
                         if (place && place->is_start) check(pointer);
                       });
    }
  }

  // The heap counts as a root here. With a kind, only what a pause has renewed is searched.
  void search_roots(std::optional<RootKind> only) {
    const RangeSet records(latest().records);
    const auto total = static_cast<double>(image_.occupied.bytes_in(everywhere));
    double done = 0;
    MemoryWindow window(image_);
    for (const Root& root : find_roots(image_, records, latest().list_heads)) {
      finder_->in_bytes(root.words, root.words.size(), Address(), root.nature,
                        [&](const FoundPointer& pointer) { drop(pointer.cell); });
      if (only && root.kind != *only) continue;
      for (Address from = root.range.start.align_up(word_size); from < root.range.end;) {
        const AddressRange page{from, std::min(root.range.end, (from + 1).align_up(page_size))};
        // One word more, for a pointer that lies across the border.
        search_page(window.view(from, std::min(root.range.end, page.end + word_size) - from), page,
                    root.nature);
        if (!only) progress_("confirming", (done += static_cast<double>(page.size())) / total);
        from = page.end;
      }
    }
  }

  std::vector<HeapKind> kinds_that_free_in_records() const {
    std::vector<HeapKind> kinds = heap_.kinds();
    std::erase_if(kinds, [](const HeapKind& kind) { return !kind.frees_in_records; });
    return kinds;
  }

  // They hold nothing, but the pause has to copy those that change.
  void hash_records() {
    if (kinds_that_free_in_records().empty()) return;
    MemoryWindow window(image_);
    const auto hash_pages = [&](AddressRange part) {
      for (Address from = part.start; from < part.end; from = (from + 1).align_up(page_size)) {
        const std::uint64_t size = std::min(part.end, (from + 1).align_up(page_size)) - from;
        const std::uint32_t hash = hash_of(window.view(from, size));
        Page& page = record_pages_.try_emplace(from, Page{hash}).first->second;
        page.is_hot |= std::exchange(page.hash, hash) != hash;
        page.size = static_cast<std::uint32_t>(size);
      }
    };
    const RangeSet records(latest().records);
    for (const AddressRange range : records.ranges())
      image_.occupied.for_each_part_of(range, hash_pages);
  }

  // It takes two passes to see which pages change, and some time to see those that change rarely.
  bool is_time_to_pause() const {
    return !has_paused_ && pass_ >= (clock_.elapsed() > Seconds(0.2) ? 2 : passes_to_be_sure / 2);
  }

  void look_in_pause() {
    constexpr std::size_t most_pages = 2048;
    // Changing pages come first, and among equals those outside the heap.
    struct Wanted {
      int rank;
      AddressRange range;
      bool is_record;
    };
    std::vector<Wanted> order;
    for (const auto* const pages : {&pages_, &record_pages_}) {
      for (const auto& [start, page] : *pages) {
        const bool is_record = pages == &record_pages_;
        const int rank =
            (page.is_hot ? 0 : 2) + (!is_record && heap_.walked.contains(start) ? 1 : 0);
        if (image_.occupied.contains(start))
          order.push_back({rank, {start, start + page.size}, is_record});
      }
    }
    std::ranges::sort(order, {},
                      [](const Wanted& each) { return std::pair(each.rank, each.range.start); });
    std::vector<AddressRange> ranges;
    const std::size_t wanted = is_proven_ ? 0 : std::min(most_pages, order.size());
    for (const Wanted& each : std::span(order).first(wanted)) ranges.push_back(each.range);
    const std::vector<Bytes> copies = image_.pause_and_copy(ranges);
    is_in_pause_ = true;
    for (std::size_t index = 0; index < copies.size(); ++index) {
      const Address start = ranges[index].start;
      if (!order[index].is_record)
        search_page(copies[index], {start, start + copies[index].size()}, pages_.at(start).nature);
    }
    search_roots(RootKind::stack);
    is_in_pause_ = false;
    has_paused_ = true;
    if (!is_proven_) drop_if_free_in(PausedImage(image_, ranges, copies));
  }

  Heap walk_again(const ProcessImage& image, std::span<const HeapKind> kinds) {
    latest_.reset();
    return walk_heap(find_heap(image, kinds), {},
                     [&](const char* /*stage*/, double share) { progress_("confirming", share); });
  }

  // A busy block may be in use at each walk, with the same bytes, and free at each search.
  void drop_if_free_in(const PausedImage& paused) {
    const Heap then = walk_again(paused, kinds_that_free_in_records());
    for_each_candidate([&](Candidate candidate, AddressRange contents) {
      const auto place = then.index.find(contents.start);
      if (place && then.index.state(place->cell) == CellState::free) drop(candidate.cell);
    });
  }

  // False if the heap could not be walked this time.
  bool compare_with_new_walk() {
    latest_ = walk_again(image_, heap_.kinds());
    if (heap_.is_complete && !latest_->is_complete) return false;
    for_each_candidate([&](Candidate candidate, AddressRange contents) {
      if (!heap_.walked.contains(contents.start)) return;
      const auto now = latest_->index.find(contents.start);
      if (!now || !is_block(latest_->index.state(now->cell)) ||
          latest_->index.contents(now->cell) != contents)
        drop(candidate.cell);
    });
    return true;
  }

  // Returns how many candidates are left.
  std::size_t compare_contents() {
    constexpr std::uint64_t most_compared = 1024;
    MemoryWindow window(image_);
    for_each_candidate([&](Candidate& candidate, AddressRange contents) {
      // Python's collector keeps changing the links before an object, lost or not.
      if (heap_.python && (*heap_.python)[candidate.cell].is_tracked)
        contents.start = contents.start + (*heap_.python)[candidate.cell].header_bytes();
      const std::uint64_t size =
          std::min({contents.size(), most_compared,
                    image_.occupied.end_of_run(contents.start) - contents.start});
      const std::uint32_t hash = hash_of(window.view(contents.start, size));
      if (std::exchange(candidate.hash, hash) != hash && pass_ > 0) drop(candidate.cell);
    });
    std::erase_if(candidates_, [this](Candidate candidate) {
      return heap_.index.state(candidate.cell) != CellState::unreached;
    });
    return candidates_.size();
  }

  // The candidates of the sizes that have not settled. Blocks that evade passes turn up at a
  // falling rate. If the last of n did so in pass k, and none in the 2k passes since, the chance of
  // one more is about 1/n². But chance keeps hitting a few of any large number of lost blocks, so
  // drops count only as a share of those that are left.
  std::vector<Cell> unsettled_candidates() {
    constexpr std::uint64_t left_for_each_drop = 100;
    struct Counts {
      std::uint64_t recent_drops = 0;
      std::uint64_t left = 0;
    };
    absl::flat_hash_map<std::uint64_t, Counts> by_size;
    for (const auto& [pass, size] : drops_) by_size[size].recent_drops += 3 * pass > pass_ ? 1 : 0;
    for_each_candidate(
        [&](Candidate /*candidate*/, AddressRange contents) { ++by_size[contents.size()].left; });
    std::vector<Cell> cells;
    for_each_candidate([&](Candidate candidate, AddressRange contents) {
      const Counts counts = by_size[contents.size()];
      if (counts.recent_drops * left_for_each_drop > counts.left || last_walk_ <= pass_ / 2)
        cells.push_back(candidate.cell);
    });
    return cells;
  }

  ProcessImage& image_;
  Heap& heap_;
  Reachability& reachability_;
  const ScanProgress& progress_;
  Stopwatch clock_;
  std::optional<Heap> latest_;
  std::optional<PointerFinder> finder_;
  std::size_t filtered_ = 0;  // How many candidates there were when that was made.
  absl::flat_hash_map<Address, Page> pages_;
  absl::flat_hash_map<Address, Page> record_pages_;
  std::vector<Candidate> candidates_;
  std::vector<std::pair<int, std::uint64_t>> drops_;  // The pass and the size of each.
  Sightings sightings_;
  int pass_ = 0;
  int last_drop_ = 0;
  int last_walk_ = 0;
  bool is_in_pause_ = false;
  bool has_paused_ = false;
  bool is_proven_ = false;
};

}  // namespace

std::uint64_t confirm_losses(ProcessImage& image, Heap& heap, Reachability& reachability,
                             const ConfirmationTerms& terms, const ScanProgress& progress,
                             const std::function<void()>& examine) {
  return Confirmation(image, heap, reachability, progress).run(terms, examine);
}

}  // namespace heapspy
