#include "scan/pointer_finder.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace heapspy {
namespace {

// A small int over the low half of a stale pointer leaves a word near a multiple of 4 GiB, which
// hits whichever block lies across that multiple.
bool has_small_low_half(std::uint64_t word) {
  constexpr std::uint32_t small = 1024;
  return word > UINT32_MAX && static_cast<std::uint32_t>(word + small) <= 2 * small;
}

}  // namespace

PointerFinder::PointerFinder(const ProcessImage& image, const Heap& heap, TargetFilter filter)
    : occupied_(image.occupied),
      index_(heap.index),
      ragged_ends_(heap.ragged_ends),
      rules_(heap.rules()),
      python_(heap.python.get()),
      has_python_ints_(word_size == 8 && image.python),
      running_heap_(image.is_running ? heap.walker_with_headers() : nullptr),
      filter_(std::move(filter)),
      window_(image) {}

[[gnu::always_inline]] inline void PointerFinder::suspect_start(const Search& search,
                                                                Address target, Address where,
                                                                Aim aim) {
  if (target.value() % word_size == 0 && search.filter.may_hit(target)) [[unlikely]]
    suspects_.push_back({target, where, search.source, aim});
}

inline void PointerFinder::sift_link(const Search& search, std::uint64_t word, Address where) {
  const Address link = rules_.reveal_link(where, word);
  // A plain link to a block's start is a pointer like any other.
  if (link.value() != word) suspect_start(search, link, where);
  if (rules_.header_bytes != 0) suspect_start(search, link + rules_.header_bytes, where);
}

[[gnu::always_inline]] inline void PointerFinder::sift_word(const Search& search, ByteView bytes,
                                                            std::size_t offset,
                                                            std::uint64_t shifts, Address address) {
  if (offset + word_size > bytes.size()) return;
  const std::uint64_t word = MemoryWindow::word_at(bytes, offset);
  const Address where = address + offset;
  if (const Address target(word & address_bits); search.filter.may_hit(target)) {
    const bool may_be_int = search.nature == Words::of_stack && has_small_low_half(word);
    suspects_.push_back(
        {target, where, search.source, may_be_int ? Aim::first_page : Aim::anywhere});
  }
  if (search.nature == Words::of_allocator)
    suspect_start(search, Address(word) + rules_.header_bytes, where);
  // One bit for each shift that has passed the sieve.
  constexpr std::uint64_t unaligned = word_size == 8 ? 0x0101010101010100 : 0x01010100;
  for (shifts &= unaligned; shifts != 0; shifts &= shifts - 1) {
    const std::size_t shift = std::countr_zero(shifts) / 8;
    if (offset + shift + word_size > bytes.size()) break;
    suspect_start(search, Address(MemoryWindow::word_at(bytes, offset + shift)), where);
  }
}

void PointerFinder::sift_half_words(const Search& search, ByteView bytes, Address address) {
  for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
    const std::uint64_t word = MemoryWindow::word_at(bytes, offset);
    if (word <= UINT32_MAX) continue;  // It has been seen as a whole word.
    suspect_start(search, Address(word & UINT32_MAX), address + offset);
    suspect_start(search, Address(word >> 32), address + offset);
  }
}

// What `id` gives for an object is no reference to it.
void PointerFinder::sift_python_ints(const Search& search, ByteView bytes, std::size_t count,
                                     Address address) {
  constexpr std::size_t pair = 2 * word_size;
  for (std::size_t offset = address.align_up(pair) - address;
       offset < count && offset + pair <= bytes.size(); offset += pair) {
    const auto value = python::two_digit_int(MemoryWindow::word_at(bytes, offset),
                                             MemoryWindow::word_at(bytes, offset + word_size));
    if (value) suspect_start(search, Address(*value), address + offset, Aim::start_of_no_object);
  }
}

// After the bytes, `slack` more can be read, but do not count.
[[gnu::always_inline]] inline void PointerFinder::sift_bytes(const Search& search, ByteView bytes,
                                                             std::size_t count, Address address,
                                                             std::size_t slack) {
  constexpr std::size_t pair = 2 * word_size;
  const PointerSieve sieve = sieve_;
  for (std::size_t offset = 0; offset < count; offset += pair) {
    const bool can_sift = word_size == 8 && offset + pair + word_size <= bytes.size() + slack;
    const auto [first, second] = can_sift ? sieve.sift(&bytes[offset]) : PointerSieve::everything;
    if (first != 0) sift_word(search, bytes, offset, first, address);
    if (second != 0 && offset + word_size < count)
      sift_word(search, bytes, offset + word_size, second, address);
  }
  if (word_size == 8 && extent_.start.value() <= UINT32_MAX)
    sift_half_words(search, bytes.first(std::min(count, bytes.size())), address);
  if (has_python_ints_) sift_python_ints(search, bytes, count, address);
}

// Memory that has been freed since the walk points to headers, which overlap the blocks before.
bool PointerFinder::is_new_free_link(Address target, Address where) {
  if (running_heap_ == nullptr || target.value() % rules_.header_bytes != 0) return false;
  const auto next = index_.find(target + rules_.header_bytes);
  return next && next->is_start && running_heap_->is_free_link(where, window_);
}

inline bool PointerFinder::counts(const Suspect& suspect, BlockIndex::Place place) {
  if (!is_block(index_.state(place.cell))) return false;
  if (!place.is_start && suspect.aim != Aim::anywhere &&
      (suspect.aim != Aim::first_page ||
       suspect.target - index_.contents(place.cell, suspect.target).start >= page_size))
    return false;
  if (python_ != nullptr && (python_->is_list_link(index_, place.cell, suspect.target) ||
                             (suspect.aim == Aim::start_of_no_object && (*python_)[place.cell])))
    return false;
  // A vector's ends follow its start, and to doubt each would take a system call.
  if (place.is_start || (place.cell == last_.cell && suspect.where == last_.where + word_size))
    return true;
  // Text that ends in the low bytes of a stale pointer makes one to the inside of some other block.
  return !std::ranges::binary_search(ragged_ends_, suspect.where) &&
         !is_new_free_link(suspect.target, suspect.where);
}

template <typename Take>
void PointerFinder::look_up_suspects(const Take& take) {
  // Each goes through three steps, so far apart that its loads have arrived by the next.
  constexpr std::size_t step = 12;
  constexpr std::uint64_t nearby = 64 << 10;
  const std::size_t count = suspects_.size();
  if (count == 0) return;
  const absl::Cleanup clear = [this] { suspects_.clear(); };
  std::array<std::optional<BlockIndex::Place>, 32> places;
  for (std::size_t next = 0; next < count + 2 * step; ++next) {
    if (next < count && suspects_[next].target + nearby - suspects_[next].where > 2 * nearby)
      index_.prefetch(suspects_[next].target);
    if (const std::size_t second = next - step; second < count) {
      if (const auto place = places[second % places.size()] = index_.find(suspects_[second].target))
        index_.prefetch(place->cell);
    }
    if (const std::size_t third = next - 2 * step; third < count) {
      const Suspect& suspect = suspects_[third];
      if (const auto place = places[third % places.size()]; place && counts(suspect, *place))
        take(last_ = {place->cell, suspect.source, suspect.where, suspect.target});
    }
  }
}

// A pointer that starts in the range may end anywhere up to `limit`.
template <typename Take>
[[gnu::always_inline]] inline void PointerFinder::sift_range(const Search& search,
                                                             AddressRange range, Address limit,
                                                             const Take& take) {
  constexpr std::size_t step = 4096;
  constexpr std::size_t batch = 512;
  for (Address from = range.start.align_up(word_size); from < range.end; from = from + step) {
    const std::size_t size = std::min<std::uint64_t>(limit - from, step + word_size);
    if (!window_.holds(from, size))
      window_.view(from, std::min<std::uint64_t>(limit - from, MemoryWindow::capacity));
    const ByteView bytes = window_.view(from, size);
    sift_bytes(search, bytes, std::min<std::uint64_t>(range.end - from, step), from,
               window_.after(bytes).size());
    if (suspects_.size() >= batch) look_up_suspects(take);
  }
}

template <typename Take>
[[gnu::always_inline]] inline void PointerFinder::sift_block(const Search& search,
                                                             AddressRange contents,
                                                             AddressRange part, const Take& take) {
  // Blocks mostly come in order, so this seldom has to search.
  if (!recent_.contains(part.start)) recent_ = {part.start, occupied_.end_of_run(part.start)};
  const Address limit = std::min(contents.end, part.end + word_size);
  if (part.start == contents.start && part.start + word_size <= std::min(limit, recent_.end)) {
    const ByteView bytes = window_.view(
        part.start,
        std::min<std::uint64_t>(std::min(limit, recent_.end) - part.start, MemoryWindow::capacity));
    sift_link(search, MemoryWindow::word_at(bytes, 0), part.start);
  }
  if (limit <= recent_.end) return sift_range(search, part, limit, take);
  occupied_.for_each_part_of({part.start, limit}, [&](AddressRange each) {
    sift_range(search, {each.start, std::min(each.end, part.end)}, each.end, take);
  });
}

void PointerFinder::in_link(std::uint64_t word, Address where, Visit visit) {
  sift_link({filter_}, word, where);
  look_up_suspects(visit);
}

void PointerFinder::in_bytes(ByteView bytes, std::size_t count, Address address, Words nature,
                             Visit visit) {
  sift_bytes({filter_, nature}, bytes, count, address, 0);
  look_up_suspects(visit);
}

void PointerFinder::in_range(AddressRange range, Words nature, Visit visit) {
  sift_range({filter_, nature}, range, range.end, visit);
  look_up_suspects(visit);
}

void PointerFinder::in_block(AddressRange contents, Visit visit) {
  sift_block({filter_}, contents, contents, visit);
  look_up_suspects(visit);
}

void PointerFinder::search_blocks(AddressRange piece, Choose choose) {
  found_.clear();
  window_.expect({piece.start, std::max(piece.end, piece.end + word_size)});
  const auto take = [this](const FoundPointer& pointer) { found_.push_back(pointer); };
  index_.for_each_in(piece, [&](Cell cell, AddressRange contents) {
    const AddressRange part{std::max(contents.start, piece.start),
                            std::min(contents.end, piece.end)};
    if (!is_block(index_.state(cell)) || part.start >= part.end) return;
    if (const TargetFilter* const filter = choose(cell, contents))
      sift_block({*filter, Words::plain, cell}, contents, part, take);
  });
  look_up_suspects(take);
}

}  // namespace heapspy
