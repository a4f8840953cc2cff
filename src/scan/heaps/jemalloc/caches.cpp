#include "scan/heaps/jemalloc/caches.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace heapspy {
namespace {

// A cache has a bin for each size class. Their stacks of free blocks lie one after the other in a
// single block, and each grows downwards. What lies below a stack's head is stale, and points to
// blocks that are in use.
struct BinStack {
  Address full;
  Address head;
  Address empty;
};

constexpr std::size_t bin_bytes = 24;
// Since 5.3 a word lies before the first stack, and another after the last. That changed in 5.3.1.
constexpr std::uint64_t first_mark = 0x7a7a7a7a7a7a7a7a;
constexpr std::array<std::uint64_t, 2> last_marks = {0xa7a7a7a7a7a7a7a7, first_mark + 1};

template <typename Plain>
Plain field_at(ByteView bytes, std::size_t offset) {
  Plain value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Since 5.3: the head, a counter, and the low 16 bits of three marks.
BinStack bin_with_marks(ByteView bin) {
  const auto head = field_at<std::uint64_t>(bin, 0);
  const auto above = static_cast<std::uint16_t>(field_at<std::uint16_t>(bin, 20) - head);
  const auto below = static_cast<std::uint16_t>(head - field_at<std::uint16_t>(bin, 18));
  return {Address(head - below), Address(head), Address(head + above)};
}

// In 5.2: a low-water mark, a count, a counter, and the end of the stack.
BinStack bin_with_count(ByteView bin) {
  const Address empty(field_at<std::uint64_t>(bin, 16));
  const Address head = empty - field_at<std::uint32_t>(bin, 4) * word_size;
  // The first bin has this many places by default. It does not say so.
  constexpr std::uint64_t usual_places = 200;
  return {std::min(head, empty - usual_places * word_size), head, empty};
}

class JemallocCaches {
 public:
  JemallocCaches(SlabSurvey& survey, const RangeSet& base, JemallocRelease release)
      : survey_(survey), base_(base), has_marks_(release == JemallocRelease::since_5_3) {}

  void add_all_from(Address target) {
    const ProcessImage& image = survey_.image;
    if (target.value() % word_size != 0 || !image.occupied.contains(target) ||
        image.globals.contains(target) || survey_.regions().contains(target) ||
        !seen_.insert(target).second)
      return;
    if (base_.contains(target)) {
      add_explicit_caches(target);
    } else {
      add_thread_caches(target);
    }
  }

  // Since 5.3.1 the stacks may lie in the base memory, where they would hold nothing.
  bool has_missed_stacks_in_base() const {
    bool has_any = false;
    if (has_found_any_ || !has_marks_) return false;
    for (const AddressRange range : base_.ranges()) {
      for_each_word(survey_.image, range,
                    [&](Address /*place*/, std::uint64_t word) { has_any |= word == first_mark; });
    }
    return has_any;
  }

 private:
  // A thread's data, or a cache, fits in this.
  Bytes read_holder(Address start) const {
    constexpr std::uint64_t largest = 8 << 10;
    return survey_.image.read_bytes(
        start, std::min(largest, survey_.image.occupied.end_of_run(start) - start));
  }

  // Each thread's data is on one ring, which a global points to.
  void add_thread_caches(Address first) {
    constexpr int most_threads = 1 << 16;
    const Bytes data = read_holder(first);
    if (find_stacks(data).empty()) return;
    for (std::size_t link = 0; link + word_size <= data.size(); link += word_size) {
      Address next(MemoryWindow::word_at(data, link));
      if (read_if_occupied<MachineWord>(survey_.image, next + link + word_size) != first.value())
        continue;
      add_cache(data);
      for (int left = most_threads; left > 0 && next && seen_.insert(next).second; --left) {
        add_cache(read_holder(next));
        next = Address(read_if_occupied<MachineWord>(survey_.image, next + link).value_or(0));
      }
      return;
    }
  }

  // Only a table in the base memory points to these. Its unused entries point to each other.
  void add_explicit_caches(Address table) {
    constexpr std::uint64_t most_caches = 4096;
    const AddressRange range{
        table, std::min(table + most_caches * word_size, survey_.image.occupied.end_of_run(table))};
    for (Address place = table; place < range.end; place = place + word_size) {
      const Address cache = survey_.memory.read_pointer(place);
      if (cache.value() <= 1 || range.contains(cache)) continue;
      if (!survey_.regions().contains(cache)) break;
      survey_.heap.held.push_back(cache);
      if (seen_.insert(cache).second) add_cache(read_holder(cache));
    }
  }

  bool is_stack(const BinStack& stack) const {
    constexpr std::uint64_t largest = 64 << 10;
    return stack.head.value() % word_size == 0 && stack.empty.value() % word_size == 0 &&
           stack.empty - stack.head < largest && stack.head >= lowest_ &&
           (survey_.regions().contains(stack.head) || base_.contains(stack.head));
  }

  // Those of the bin at the start, and of all later ones that carry on from it.
  std::vector<BinStack> chain_of_stacks(ByteView data) const {
    constexpr std::uint64_t largest = 64 << 10;
    std::vector<BinStack> stacks;
    for (std::size_t offset = 0; offset + bin_bytes <= data.size(); offset += word_size) {
      const BinStack stack = (has_marks_ ? bin_with_marks : bin_with_count)(data.subspan(offset));
      const bool carries_on =
          stacks.empty() || (has_marks_ ? stack.full == stacks.back().empty
                                        : stack.head - stacks.back().empty < largest);
      if (carries_on && is_stack(stack)) {
        stacks.push_back(stack);
        offset += bin_bytes - word_size;
      } else if (stacks.size() < 2) {
        return {};
      }
    }
    return stacks;
  }

  bool are_all(std::span<const BinStack> stacks) const {
    constexpr std::size_t fewest_small_classes = 36;
    if (!has_marks_) return stacks.size() >= fewest_small_classes;
    const auto word = [&](Address place) {
      return read_if_occupied<std::uint64_t>(survey_.image, place).value_or(0);
    };
    return word(stacks.front().full - word_size) == first_mark &&
           std::ranges::count(last_marks, word(stacks.back().empty)) > 0;
  }

  std::vector<BinStack> find_stacks(ByteView data) const {
    for (std::size_t offset = 0; offset < data.size(); offset += word_size) {
      auto stacks = chain_of_stacks(data.subspan(offset));
      if (!stacks.empty() && are_all(stacks)) return stacks;
    }
    return {};
  }

  void add_cache(ByteView holder) {
    const std::vector<BinStack> stacks = find_stacks(holder);
    if (stacks.empty()) return;
    const BinStack& first = stacks.front();
    has_found_any_ = true;
    if (survey_.regions().contains(first.head)) survey_.heap.own_blocks.push_back(first.head);
    // While a thread fills or flushes a bin, its head does not say which blocks are there.
    const AddressRange all{first.full, stacks.back().empty};
    const bool is_in_hand = survey_.is_in_hand({all.start, all.end + 1});
    std::vector<Address>& blocks = is_in_hand ? survey_.heap.maybe_cached : survey_.heap.cached;
    // No block is in two caches.
    if (blocks.size() > survey_.heap.is_free.size()) return;
    if (is_in_hand) {
      for_each_word(survey_.image, all, [&](Address /*place*/, std::uint64_t word) {
        survey_.heap.held.emplace_back(word);
      });
    }
    for (const BinStack& stack : stacks) {
      for (Address place = stack.head; place < stack.empty; place = place + word_size)
        blocks.push_back(survey_.memory.read_pointer(place));
    }
  }

  SlabSurvey& survey_;
  const RangeSet& base_;
  const bool has_marks_;
  bool has_found_any_ = false;
  // Most words are small numbers, or null.
  const Address lowest_ =
      survey_.regions().ranges().empty()
          ? Address()
          : std::min(survey_.regions().ranges().front().start, base_.ranges().front().start);
  absl::flat_hash_set<Address> seen_;
};

}  // namespace

void add_jemalloc_caches(SlabSurvey& survey, const RangeSet& base, JemallocRelease release,
                         AddressRange its_globals) {
  JemallocCaches caches(survey, base, release);
  survey.memory.forget();
  for_each_word(survey.image, its_globals,
                [&](Address /*place*/, std::uint64_t word) { caches.add_all_from(Address(word)); });
  survey.heap.is_unknown |= caches.has_missed_stacks_in_base();
}

}  // namespace heapspy
