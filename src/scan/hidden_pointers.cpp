#include "scan/hidden_pointers.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <type_traits>
#include <vector>

namespace heapspy {
namespace {

// A word may be the distance from itself to a block, as in a structure that has to work wherever it
// is mapped. But so is any size or count now and then, and taking each for a pointer would hide
// real leaks. So a distance holds its block only if
//   - it is too long to be a size; or
//   - most of the numbers in its page that lead into the heap lead to the start of a block; or
//   - the block that it is in is itself held by a distance.
class HiddenPointers {
 public:
  using Cell = BlockIndex::Cell;

  HiddenPointers(const ProcessImage& image, Heap& heap, Reachability& reachability,
                 const ScanProgress& progress)
      : image_(image),
        heap_(heap),
        index_(heap.index),
        reachability_(reachability),
        progress_(progress) {}

  std::uint64_t follow() {
    const std::uint64_t unread = search_unmapped_pages();
    for (const Root& root : find_roots(image_, heap_.not_roots, heap_.list_heads))
      search(root.range, root);
    index_.for_each([&](Cell cell, AddressRange contents) {
      const CellState state = index_.state(cell);
      if (state == CellState::reached || state == CellState::in_flux)
        search(contents, {}, Holder::block);
    });
    for (; !newly_reached_.empty(); newly_reached_.pop_front()) {
      const auto [cell, holder] = newly_reached_.front();
      search(index_.contents(cell), {}, holder);
    }
    return unread;
  }

 private:
  enum class Holder : std::uint8_t { root, block, block_held_by_distance };

  struct Hit {
    Address where;
    Cell cell;
    std::int64_t distance;
  };

  std::uint64_t search_unmapped_pages() {
    PointerFinder finder(image_, heap_, filter_);
    return image_.read_unmapped_shared_pages([&](Address address, ByteView bytes) {
      finder.in_bytes(bytes, bytes.size(), address, Words::plain, [&](const FoundPointer& pointer) {
        hold(pointer.cell, pointer.where, {}, Holder::block);
      });
      for (std::size_t offset = 0; offset < bytes.size(); offset += page_size) {
        search_page(bytes.subspan(offset, std::min<std::size_t>(page_size, bytes.size() - offset)),
                    address + offset, {}, Holder::root);
      }
    });
  }

  void search(AddressRange range, const Root& root, Holder holder = Holder::root) {
    for (Address from = range.start.align_up(word_size); from + word_size <= range.end;) {
      const Address end = std::min(range.end, (from + 1).align_up(page_size));
      if (window_.holds(from, end - from) || image_.occupied.contains(from))
        search_page(window_.view(from, end - from), from, root, holder);
      from = end;
    }
  }

  // Those that lead to another word, outside the bytes.
  template <typename Visit>
  static void for_each_distance(ByteView bytes, Address address, const Visit& visit) {
    for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
      const auto distance =
          static_cast<std::make_signed_t<MachineWord>>(MemoryWindow::word_at(bytes, offset));
      if (distance % std::ssize(bytes_of(distance)) == 0 && offset + distance >= bytes.size())
        visit(address + offset, distance);
    }
  }

  void search_page(ByteView bytes, Address address, const Root& root, Holder holder) {
    constexpr std::int64_t longest_size = std::int64_t{1} << 32;
    constexpr std::uint64_t bytes_between_reports = 4 << 20;
    searched_ += bytes.size();
    if (searched_ % bytes_between_reports < bytes.size())
      progress_("looking for hidden pointers", static_cast<double>(searched_) / total_);
    bool may_have_hits = false;
    for_each_distance(bytes, address, [&](Address where, std::int64_t distance) {
      may_have_hits |= filter_.may_hit(where + distance);
    });
    if (!may_have_hits) return;
    hits_.clear();
    std::size_t misses = 0;
    for_each_distance(bytes, address, [&](Address where, std::int64_t distance) {
      const auto place = index_.find(where + distance);
      if (!place || index_.state(place->cell) == CellState::outside) return;
      if (place->is_start && is_block(index_.state(place->cell))) {
        hits_.push_back({where, place->cell, distance});
      } else {
        ++misses;
      }
    });
    const auto is_wanted = [&](const Hit& hit) {
      return index_.state(hit.cell) == CellState::unreached;
    };
    if (std::ranges::none_of(hits_, is_wanted)) return;
    const bool has_distances = holder == Holder::block_held_by_distance ||
                               (hits_.size() >= 3 * misses && (holder == Holder::root || vary()));
    for (const Hit& hit : hits_) {
      if (has_distances || std::abs(hit.distance) >= longest_size)
        hold(hit.cell, hit.where, root, Holder::block_held_by_distance);
    }
  }

  // Blocks lie at regular steps, so a size that leads from one to another does so from all its
  // like.
  bool vary() {
    constexpr std::size_t several = 4;
    std::vector<std::int64_t> distances;
    std::ranges::transform(hits_, std::back_inserter(distances), &Hit::distance);
    std::ranges::sort(distances);
    return distances.size() - std::ranges::unique(distances).size() >= several;
  }

  void hold(Cell cell, Address where, const Root& root, Holder becomes) {
    if (index_.state(cell) != CellState::unreached) return;
    const HiddenPointer pointer{where, cell, root.kind, root.thread};
    heap_.hidden_pointers.push_back(pointer);
    reachability_.mark_from(pointer, [&](Cell each) {
      newly_reached_.emplace_back(each, each == cell ? becomes : Holder::block);
    });
  }

  const ProcessImage& image_;
  Heap& heap_;
  BlockIndex& index_;
  Reachability& reachability_;
  const ScanProgress& progress_;
  const TargetFilter filter_{index_};
  const double total_ = static_cast<double>(image_.occupied.bytes_in(everywhere));
  MemoryWindow window_{image_};
  std::vector<Hit> hits_;
  std::deque<std::pair<Cell, Holder>> newly_reached_;
  std::uint64_t searched_ = 0;
};

}  // namespace

std::uint64_t follow_hidden_pointers(const ProcessImage& image, Heap& heap,
                                     Reachability& reachability, const ScanProgress& progress) {
  for (BlockIndex::Cell cell = 0; cell < heap.index.size(); ++cell) {
    if (heap.index.state(cell) == CellState::unreached)
      return HiddenPointers(image, heap, reachability, progress).follow();
  }
  return 0;
}

}  // namespace heapspy
