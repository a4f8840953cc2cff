#include "scan/heaps/mimalloc/main_heap.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>

#include "scan/heaps/slabs/record_reader.h"

namespace heapspy {
namespace {

// mi_page_queue_t. A heap has one for each size, one for huge blocks and one for full pages.
struct PageQueue {
  std::uint64_t first;
  std::uint64_t last;
  std::uint64_t block_size;
};
using PageQueues = std::array<PageQueue, 75>;

bool has_mimalloc_sizes(const PageQueues& queues) {
  constexpr std::array<std::uint64_t, 14> first_sizes = {8,  8,  16, 24, 32,  40,  48,
                                                         56, 64, 80, 96, 112, 128, 160};
  return std::ranges::equal(std::span(queues).first(first_sizes.size()), first_sizes, {},
                            &PageQueue::block_size);
}

// Other threads' heaps lie in segments. Each segment is aligned to at least 4 MiB, and its header
// has its address XORed with the main heap's cookie. That is a random word, whose place in the heap
// differs between releases.
bool has_any_segment(const ProcessImage& image, Address queues) {
  constexpr std::uint64_t other_fields = 1536;
  constexpr std::uint64_t smallest_segment = 4 << 20;
  constexpr std::uint64_t segment_header = 512;
  absl::flat_hash_set<std::uint64_t> cookies;
  for_each_word(image, {queues - other_fields, queues + sizeof(PageQueues) + other_fields},
                [&](Address /*place*/, std::uint64_t word) {
                  if (word > address_bits) cookies.insert(word);
                });
  bool found = false;
  for_each_boundary(image, smallest_segment, [&](Address start) {
    for_each_word(image, {start, start + segment_header},
                  [&](Address /*place*/, std::uint64_t word) {
                    found = found || cookies.contains(word ^ start.value());
                  });
  });
  return found;
}

}  // namespace

MimallocUse find_mimalloc_use(const ProcessImage& image) {
  // The queue for blocks of 112 bytes. That word is rarer among globals than the smaller sizes.
  constexpr std::uint64_t telling_size = 112;
  constexpr std::uint64_t its_offset = 11 * sizeof(PageQueue) + offsetof(PageQueue, block_size);
  MimallocUse use = MimallocUse::absent;
  const auto try_word = [&](Address place, std::uint64_t word) {
    const Address start = place - its_offset;
    const auto queues =
        word == telling_size ? read_if_occupied<PageQueues>(image, start) : std::nullopt;
    if (!queues || !has_mimalloc_sizes(*queues)) return;
    const bool has_pages =
        std::ranges::any_of(*queues, [](const PageQueue& queue) { return queue.first != 0; });
    use = std::max(use, has_pages                       ? MimallocUse::has_pages
                        : has_any_segment(image, start) ? MimallocUse::has_segments
                                                        : MimallocUse::unused);
  };
  for (const AddressRange range : image.initialised_globals.ranges())
    for_each_word(image, range, try_word);
  return use;
}

}  // namespace heapspy
