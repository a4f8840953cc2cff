#include "scan/heaps/mimalloc/arenas.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "scan/heaps/mimalloc/page.h"

namespace heapspy {
namespace {

// An arena starts with mi_arena_t, whose fields differ between releases. It has the number of its
// slices and of those that its records take, and later points to its bitmaps, which follow it. The
// first has a bit for each free slice.
void add_mimalloc_arena(SlabSurvey& survey, Address arena, std::vector<AddressRange>& free_slices) {
  constexpr std::uint64_t slices_in_chunk = 512;
  constexpr std::uint64_t most_chunks = 512;
  constexpr std::uint64_t own_fields = 256;
  const auto words = read_if_occupied<std::array<std::uint64_t, 24>>(survey.image, arena);
  if (!words) return;
  const auto is_inside = [&](std::uint64_t word) {
    return AddressRange{arena + own_fields, arena + mimalloc_slice}.contains(Address(word));
  };
  const auto* const bitmaps = std::ranges::find_if(*words, is_inside);
  if (words->end() - bitmaps < 2 || bitmaps - words->begin() < 8 || !is_inside(bitmaps[1])) return;
  const std::uint64_t chunks = survey.image.read_pointer(Address(bitmaps[0])).value();
  const std::uint64_t bitmap_size = chunks * slices_in_chunk / 8;
  const auto* const slices = std::find_if(&(*words)[4], bitmaps, [&](std::uint64_t word) {
    return word >= slices_in_chunk && (word - 1) / slices_in_chunk + 1 == chunks;
  });
  if (chunks > most_chunks || slices == bitmaps || slices[1] >= slices[0] ||
      bitmaps[1] < bitmaps[0] + bitmap_size ||
      survey.image.read_pointer(Address(bitmaps[1])).value() != chunks)
    return;
  // 3.6 keeps its pages' records before the arena's own, and so states where the slices start.
  const Address stated(slices[-1]);
  const Address first = arena - stated < slices[1] * mimalloc_slice ? stated : arena;
  survey.heap.records.push_back({arena + own_fields, first + slices[1] * mimalloc_slice});
  constexpr std::uint64_t record_bytes = 128;
  const std::uint64_t room = arena - first;
  for (std::uint64_t slice = 0; room >= record_bytes && slice < slices[0];
       slice += room / record_bytes) {
    const Address records = first + slice * mimalloc_slice;
    survey.heap.records.push_back({records, records + room});
  }
  const Bytes is_free = survey.image.read_bytes(Address(bitmaps[1]) - bitmap_size, bitmap_size);
  for (std::uint64_t slice = slices[1]; slice < slices[0] && slice / 8 < is_free.size(); ++slice) {
    const Address start = first + slice * mimalloc_slice;
    if ((is_free[slice / 8] >> slice % 8 & 1) != 0)
      free_slices.push_back({start, start + mimalloc_slice});
  }
}

}  // namespace

RangeSet survey_mimalloc_arenas(SlabSurvey& survey, AddressRange globals) {
  absl::flat_hash_set<std::uint64_t> seen;
  std::vector<AddressRange> free_slices;
  for_each_word(survey.image, globals, [&](Address /*place*/, std::uint64_t word) {
    if (word % mimalloc_slice == 0 && seen.insert(word).second)
      add_mimalloc_arena(survey, Address(word), free_slices);
  });
  return RangeSet(std::move(free_slices));
}

}  // namespace heapspy
