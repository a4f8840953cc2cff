#include "scan/confirmation.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/clock.h"
#include "scan/paused_image.h"

namespace heapspy {
namespace {

std::uint32_t hash_of(ByteView bytes) {
  return static_cast<std::uint32_t>(
      absl::HashOf(absl::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())));
}

// Each pass has these steps, in this order:
//   1. Every page is searched for pointers to candidates, and hashed to learn which ones change.
//   2. In one pass only, a pause gives the registers, the stacks and as many of the changing pages
//      as fit. If all do, no pointer can have been on its way from one place to another, and
//      the allocators' records among them say which candidates were free just then.
//   3. The heap is walked afresh. A candidate whose holder has just freed it shows here, and so
//      does one that was never a block but came from a stale header.
class Confirmation {
 public:
  using Cell = BlockIndex::Cell;

  Confirmation(ProcessImage& image, Heap& heap, Reachability& reachability,
               const ScanProgress& progress)
      : image_(image), heap_(heap), reachability_(reachability), progress_(progress) {}

  void run(const std::function<void()>& examine) {
    settle();
    if (!examine) return;
    examine();
    compare_contents();
  }

 private:
  void settle() {
    heap_.index.for_each([&](Cell cell, AddressRange /*contents*/) {
      if (heap_.index.state(cell) == CellState::unreached) candidates_.push_back({cell});
    });
    if (compare_contents() == 0) return;
    std::size_t filtered = SIZE_MAX;
    // A first pass that takes under a second leaves time for many more.
    constexpr int fewest_passes_before_giving_up = 12;
    const Deadline patience(Seconds(10));
    for (pass_ = 1; pass_ <= fewest_passes_before_giving_up || !patience.passed(); ++pass_) {
      image_.refresh();
      if (candidates_.size() < filtered / 2) {
        filtered = candidates_.size();
        finder_.emplace(image_, heap_);
      }
      search_roots(std::nullopt);
      if (!has_paused_) hash_records();
      if (is_time_to_pause()) look_in_pause();
      // The second pass has a walk in any case.
      const bool is_walked =
          (pass_ > 1 || last_drop_ > 0 || free_holders_ > 0) && compare_with_new_walk();
      if (compare_contents() == 0 || (is_walked && has_settled())) return;
      if (is_walked) last_walk_ = pass_;
    }
    give_up();
  }

  struct Page {
    std::uint32_t hash = 0;
    std::uint32_t size = 0;  // A root may end within the page.
    bool is_hot = false;     // It has been seen to change.
    bool is_clear = false;   // Unless it changes, it holds no candidate.
  };

  struct Candidate {
    Cell cell;
    std::uint32_t hash = 0;
  };

  // The candidates of one size to whose inside a word has pointed.
  struct InsideHits {
    absl::flat_hash_map<std::uint64_t, absl::flat_hash_set<Cell>> by_offset;
    std::size_t all = 0;
  };

  const Heap& latest() const { return latest_ ? *latest_ : heap_; }

  template <typename Visit>
  void for_each_candidate(const Visit& visit) {
    for (Candidate& candidate : candidates_) {
      if (heap_.index.state(candidate.cell) == CellState::unreached)
        visit(candidate, heap_.index.contents(candidate.cell));
    }
  }

  // Only a drop that is `telling` suggests that there are more to come.
  void drop(Cell cell, bool is_telling) {
    if (heap_.index.state(cell) != CellState::unreached) return;
    if (is_telling) last_drop_by_size_[heap_.index.contents(cell).size()] = last_drop_ = pass_;
    reachability_.spread_state({&cell, 1}, CellState::in_flux);
  }

  // Chance spreads its hits over all offsets, and finds the same ones again in each pass.
  bool has_many_alike(Cell cell, std::uint64_t offset) {
    constexpr std::size_t many = 8;
    InsideHits& hits = inside_hits_[heap_.index.contents(cell).size()];
    auto& alike = hits.by_offset[offset];
    hits.all += alike.insert(cell).second ? 1 : 0;
    return alike.size() > many + (hits.all - alike.size()) / many;
  }

  // A busy heap is full of words that point into a lost block by chance: a stale pointer with text
  // written over its low bytes, or a free list's link to the header that follows the block. A real
  // pointer to the inside of a block has many like it, with the same offset. So the others count
  // only in the first pass and in the pause; or each pass would hide a few more. A word that was
  // seen in free memory holds its block once that memory is in use, but it has not been on the
  // move.
  void drop_as_held(Cell cell, std::uint64_t word, Address where = {}) {
    if (heap_.index.state(cell) != CellState::unreached) return;
    const AddressRange block = heap_.index.contents(cell);
    const Address target(word & address_bits);
    const bool is_inside = target > block.start && target <= block.end;
    const bool is_likely = !is_inside || (target + word_size != block.end &&
                                          has_many_alike(cell, target - block.start));
    const bool is_telling = is_likely && !seen_in_free_memory_.contains(std::pair(where, cell));
    held_ += is_telling ? 1 : 0;
    if (is_telling) last_held_ = pass_;
    if (is_likely || pass_ == 1 || is_in_pause_) drop(cell, is_telling);
  }

  // Candidates do not hold each other, and neither does free memory. What was free at the last walk
  // may be in use by now, if its page changes.
  bool may_be_holder(Address where, Cell cell, bool is_hot) {
    const auto first = heap_.index.find(where);
    if (first && heap_.index.state(first->cell) == CellState::unreached) {
      ++lost_holders_;
      return false;
    }
    const auto place = latest().index.find(where);
    const bool is_free = place && latest().index.state(place->cell) == CellState::free && !is_hot;
    free_holders_ += is_free ? 1 : 0;
    if (is_free) seen_in_free_memory_.emplace(where, cell);
    return !is_free;
  }

  void search_page(ByteView bytes, AddressRange range, bool may_hold_chunks) {
    const std::uint32_t hash = hash_of(bytes);
    Page& page = pages_.try_emplace(range.start, Page{hash}).first->second;
    const bool has_changed = is_in_pause_ || std::exchange(page.hash, hash) != hash;
    if (!has_changed && page.is_clear) return;
    page.is_hot |= has_changed && !is_in_pause_;
    page.size = static_cast<std::uint32_t>(range.size());
    const std::uint64_t passed_over = free_holders_ + lost_holders_;
    const auto check = [&](Cell cell, Address where) {
      if (heap_.index.state(cell) == CellState::unreached &&
          may_be_holder(where, cell, page.is_hot))
        drop_as_held(cell, MemoryWindow::word_at(bytes, where - range.start), where);
    };
    finder_->in_bytes(bytes, range.size(), range.start, may_hold_chunks, check);
    page.is_clear = free_holders_ + lost_holders_ == passed_over;
    // The walk has followed each free list that stands still.
    if (!page.is_hot) return;
    for (std::size_t offset = 0; offset + word_size <= range.size(); offset += word_size) {
      finder_->in_link(MemoryWindow::word_at(bytes, offset), range.start + offset,
                       [&](Cell cell, Address where) {
                         const auto place = latest().index.find(where);
                         if (place && place->is_start) check(cell, where);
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
      finder_->in_bytes(root.words, root.words.size(), Address(), root.may_hold_chunks,
                        [&](Cell cell, Address where) {
                          drop_as_held(cell, MemoryWindow::word_at(root.words, where.value()));
                        });
      if (only && root.kind != *only) continue;
      for (Address from = root.range.start.align_up(word_size); from < root.range.end;) {
        const AddressRange page{from, std::min(root.range.end, (from + 1).align_up(page_size))};
        // One word more, for a pointer that lies across the border.
        search_page(window.view(from, std::min(root.range.end, page.end + word_size) - from), page,
                    root.may_hold_chunks);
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
    return !has_paused_ && pass_ >= 2 && clock_.elapsed() > Seconds(has_hot_pages() ? 0.2 : 0.02);
  }

  bool has_hot_pages() const {
    return std::ranges::any_of(pages_, [](const auto& entry) { return entry.second.is_hot; });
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
    for (const Wanted& each : std::span(order).first(std::min(most_pages, order.size())))
      ranges.push_back(each.range);
    const std::vector<Bytes> copies = image_.pause_and_copy(ranges);
    is_in_pause_ = true;
    for (std::size_t index = 0; index < copies.size(); ++index) {
      const Address start = ranges[index].start;
      if (!order[index].is_record)
        search_page(copies[index], {start, start + copies[index].size()}, false);
    }
    search_roots(RootKind::stack);
    is_in_pause_ = false;
    has_paused_ = true;
    saw_one_moment_ = copies.size() == order.size() || order[copies.size()].rank >= 2;
    drop_if_free_in(PausedImage(image_, ranges, copies));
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
      if (place && then.index.state(place->cell) == CellState::free) drop(candidate.cell, true);
    });
  }

  // False if the heap could not be walked this time.
  bool compare_with_new_walk() {
    latest_ = walk_again(image_, heap_.kinds());
    if (heap_.is_complete && !latest_->is_complete) return false;
    for_each_candidate([&](Candidate candidate, AddressRange contents) {
      if (!heap_.walked.contains(contents.start)) return;
      const auto now = latest_->index.find(contents.start);
      // It may also lie in a gap of this walk.
      const bool is_freed = now && latest_->index.state(now->cell) == CellState::free;
      if (!now || !is_block(latest_->index.state(now->cell)) ||
          latest_->index.contents(now->cell) != contents)
        drop(candidate.cell, is_freed);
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
      if (std::exchange(candidate.hash, hash) != hash && pass_ > 0) drop(candidate.cell, true);
    });
    std::erase_if(candidates_, [this](Candidate candidate) {
      return heap_.index.state(candidate.cell) != CellState::unreached;
    });
    return candidates_.size();
  }

  // If n held blocks took k passes to find, each evades a pass with a chance near r = n^(-1/k).
  // After m more passes without one, the chance of another is r^m, which is below 1 in 10,000 for
  // m = 9.2 k / ln n. Blocks that are freed or changed need only two quiet passes.
  bool has_settled() const {
    if (!has_paused_ || last_drop_ == pass_) return false;
    const double needed = 9.2 * last_held_ / std::log(static_cast<double>(held_) + 2);
    return saw_one_moment_ || (pass_ - last_drop_ >= 2 && pass_ - last_held_ >= needed);
  }

  // A size of which none was dropped in the second half of the passes has settled by itself, if the
  // heap could be walked then.
  void give_up() {
    std::vector<Cell> in_doubt;
    for_each_candidate([&](Candidate candidate, AddressRange contents) {
      const auto last = last_drop_by_size_.find(contents.size());
      if (last_walk_ <= pass_ / 2 || (last != last_drop_by_size_.end() && last->second > pass_ / 2))
        in_doubt.push_back(candidate.cell);
    });
    reachability_.spread_state(in_doubt, CellState::unchecked);
  }

  ProcessImage& image_;
  Heap& heap_;
  Reachability& reachability_;
  const ScanProgress& progress_;
  Stopwatch clock_;
  std::optional<Heap> latest_;
  std::optional<PointerFinder> finder_;
  absl::flat_hash_map<Address, Page> pages_;
  absl::flat_hash_map<Address, Page> record_pages_;
  std::vector<Candidate> candidates_;
  absl::flat_hash_map<std::uint64_t, int> last_drop_by_size_;
  absl::flat_hash_map<std::uint64_t, InsideHits> inside_hits_;  // By size.
  absl::flat_hash_set<std::pair<Address, Cell>> seen_in_free_memory_;
  int pass_ = 0;
  int last_drop_ = 0;
  int last_held_ = 0;
  int last_walk_ = 0;
  std::uint64_t held_ = 0;
  // Pointers to candidates that did not count, by where they lay.
  std::uint64_t free_holders_ = 0;
  std::uint64_t lost_holders_ = 0;
  bool is_in_pause_ = false;
  bool has_paused_ = false;
  bool saw_one_moment_ = false;
};

}  // namespace

void confirm_losses(ProcessImage& image, Heap& heap, Reachability& reachability,
                    const ScanProgress& progress, const std::function<void()>& examine) {
  Confirmation(image, heap, reachability, progress).run(examine);
}

}  // namespace heapspy
