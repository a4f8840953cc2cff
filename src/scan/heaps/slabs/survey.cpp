#include "scan/heaps/slabs/survey.h"

#include <algorithm>
#include <bit>

#include "base/clock.h"
#include "base_arch/registers.h"
#include "scan/block_index.h"

namespace heapspy {
namespace {

constexpr int attempts_while_running = 8;

}  // namespace

std::optional<std::size_t> Slots::free_list(const MemoryReader& memory, Address head) {
  std::size_t count = 0;
  for (Address block = head; block; ++count) {
    const std::uint64_t index = (block - first) / size;
    if (index >= is_free.size() || (first + index * size != block && !may_link_inside) ||
        is_free[index])
      return std::nullopt;
    is_free[index] = true;
    const auto next = memory.read<MachineWord>(block);
    if (!next) return std::nullopt;
    block = Address(*next);
  }
  return count;
}

// A running process needs none of this: what is in a thread's hands there does not stay so.
SlabSurvey::SlabSurvey(const ProcessImage& its_image) : image(its_image) {
  // jemalloc's deepest calls, from a cache's flush to madvise, take about half of this.
  constexpr std::uint64_t allocator_frames = 8 << 10;
  for (const ProcessImage::Thread& thread : image.threads) {
    if (image.is_running || !thread.may_be_allocating) continue;
    for (std::size_t offset = 0; offset + word_size <= thread.registers.size(); offset += word_size)
      words_in_hand_.emplace_back(MemoryWindow::word_at(thread.registers, offset));
    Address end = thread.sp + allocator_frames;
    if (thread.stack_top > thread.sp) end = std::min(end, thread.stack_top);
    for_each_word(image, {thread.sp, end}, [&](Address /*place*/, std::uint64_t word) {
      words_in_hand_.emplace_back(word);
    });
  }
  std::ranges::sort(words_in_hand_);
}

bool SlabSurvey::is_in_hand(AddressRange range) const {
  const auto word = std::ranges::lower_bound(words_in_hand_, range.start);
  return word != words_in_hand_.end() && *word < range.end;
}

bool SlabSurvey::examine(AddressRange record, const std::function<bool()>& read) {
  // The naps come to 0.18 s, for a thread that has lost its processor in the middle of a change.
  constexpr int most_naps = 18;
  for (int changes = 0; !read();) {
    heap.has_skipped_records = true;
    const Bytes before = memory.read_bytes(record.start, record.size());
    if (image.is_running) memory.forget();
    if (image.is_running && memory.read_bytes(record.start, record.size()) != before) {
      if (++changes == attempts_while_running) return false;
    } else if (!image.is_running || naps_ == most_naps) {
      heap.broken_records += is_in_hand(record) ? 0 : 1;
      return false;
    } else if (changes++ >= attempts_while_running / 2) {
      changes = attempts_while_running / 2;
      ++naps_;
      nap(Seconds(0.01));
    }
  }
  return true;
}

// A running process may have mapped more since its map was read.
bool SlabSurvey::is_mapped(AddressRange range) const {
  return range.start < range.end && range.end.value() <= address_bits &&
         (image.is_running || (find_mapping(image.map, range.start) != nullptr &&
                               find_mapping(image.map, range.end - 1) != nullptr));
}

bool SlabSurvey::add_slab(Address record, const Slots& slots) {
  const std::size_t count = slots.is_free.size();
  if (count == 0) return true;
  if (heap.is_free.size() + count > BlockIndex::most_cells)
    throw ScanAbandoned("the heap has more than a billion blocks");
  const SlabHeap::Slab slab{slots.first, slots.size, static_cast<std::uint32_t>(count),
                            static_cast<std::uint32_t>(heap.is_free.size())};
  if (slots.size < word_size || slots.size > address_bits / count ||
      slots.first.value() % word_size != 0 || !is_mapped(slab.range()))
    return false;
  heap.slabs.push_back(slab);
  heap.is_free.insert(heap.is_free.end(), slots.is_free.begin(), slots.is_free.end());
  // A thread may have taken a slot, and not yet have worked out its address.
  if (!is_in_hand({record, record + 1})) return true;
  for (std::size_t index = 0; index < count; ++index) {
    if (!slots.is_free[index]) heap.held.push_back(slots.first + index * slots.size);
  }
  return true;
}

void SlabSurvey::add_region(AddressRange range) {
  if (range.start >= range.end || range.end.value() > address_bits) return;
  if (!heap.regions.empty() && heap.regions.back().end == range.start) {
    heap.regions.back().end = range.end;
  } else {
    heap.regions.push_back(range);
  }
}

const RangeSet& SlabSurvey::regions() {
  return regions_ ? *regions_ : regions_.emplace(heap.regions);
}

std::optional<std::vector<Address>> SlabSurvey::follow(Address head) {
  // No block is on two lists, so this bounds the work, whatever the lists are like.
  const std::uint64_t most_links = attempts_while_running * (heap.is_free.size() + 1024);
  std::vector<Address> blocks;
  for (Address block = head; block;) {
    // Brent's test for a cycle.
    const bool is_cycle = !blocks.empty() && block == blocks[std::bit_floor(blocks.size()) - 1];
    if (is_cycle || ++links_followed_ > most_links || block.value() % word_size != 0 ||
        !regions().contains(block))
      return std::nullopt;
    blocks.push_back(block);
    const auto next = memory.read<MachineWord>(block);
    if (!next) return std::nullopt;
    block = Address(*next);
  }
  return blocks;
}

void SlabSurvey::add_cached_list(Address head_field,
                                 const std::function<bool(const std::vector<Address>&)>& is_whole) {
  for (int attempt = 0; attempt < (image.is_running ? attempts_while_running : 1); ++attempt) {
    if (attempt > 0) memory.forget();
    const Address head = memory.read_pointer(head_field);
    if (!head) return;
    if (const auto blocks = follow(head); blocks && is_whole(*blocks)) {
      heap.cached.insert(heap.cached.end(), blocks->begin(), blocks->end());
      return;
    }
  }
  heap.held.push_back(image.read_pointer(head_field));
}

}  // namespace heapspy
