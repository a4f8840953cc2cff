#include "scan/heaps/mimalloc/page_map.h"

#include <absl/container/flat_hash_set.h>

#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "base_arch/registers.h"
#include "scan/heaps/mimalloc/arenas.h"
#include "scan/heaps/mimalloc/page.h"

namespace heapspy {
namespace {

constexpr std::uint64_t slices_in_submap = 1 << 13;
constexpr std::uint64_t submap_count = (address_bits + 1ULL) / mimalloc_slice / slices_in_submap;

// The start of mi_page_t, where the table has no header.
struct EarlyMappedPage {
  std::uint64_t owner;
  std::uint64_t free;
  std::uint16_t used;
  std::uint16_t capacity;
  std::uint16_t reserved;
  std::uint64_t freed_locally;
  std::uint64_t freed_by_others;
  std::uint64_t block_size;
  std::uint64_t start;  // Since 3.4, 32 bits: the number of words from the record to there.

  std::uint64_t offset() const { return (start & UINT32_MAX) * word_size; }
};

// And in 3.6.
struct LateMappedPage {
  std::uint64_t self;
  std::uint64_t owner;
  std::uint64_t free;
  std::uint64_t freed_locally;
  std::uint64_t block_size;
  std::uint16_t used;
  std::uint64_t start;
  std::uint16_t capacity;
  std::uint16_t reserved;
  std::uint64_t freed_by_others;

  std::uint64_t offset() const { return start; }
};

// Returns the end of the page.
template <typename Record>
Address add_mapped_page(SlabSurvey& survey, Address entry, Address slice) {
  const Address first_record = survey.memory.read_pointer(entry);
  AddressRange range{slice, slice + mimalloc_slice};
  Address end = slice;
  const auto read = [&] {
    const Address place = survey.memory.read_pointer(entry);
    const auto record = survey.memory.read<Record>(place);
    if (!place || !record) return survey.skip_record();
    Address start(record->start);
    if (start.align_down(mimalloc_slice) != slice) start = place + record->offset();
    // In a running process, the slice may have gone to a page that starts before it.
    if (start.align_down(mimalloc_slice) != slice) return survey.skip_record();
    if (record->reserved == 0 || record->block_size > address_bits / record->reserved) return false;
    range.end = (start + record->reserved * record->block_size).align_up(mimalloc_slice);
    if (!add_mimalloc_page(survey, place,
                           {start, record->block_size, record->reserved, record->capacity,
                            record->used, Address(record->free), Address(record->freed_locally),
                            Address(record->freed_by_others)}))
      return false;
    survey.add_region(range);
    // A page of several blocks has 1, 8 or 64 slices, of which the last may stay empty.
    end = record->reserved > 1 ? slice + std::bit_ceil(range.size()) : range.end;
    survey.heap.records.push_back({place, place + sizeof *record});
    return true;
  };
  if (!survey.examine({first_record, first_record + sizeof(Record)}, read))
    survey.heap.left_out.push_back(range);
  return end;
}

// Empty unless a page map starts there. Its first submap follows its table.
std::optional<Address> find_table(const ProcessImage& image, Address map) {
  const auto words = read_if_occupied<std::array<std::uint64_t, 16>>(image, map);
  for (std::size_t index = 0; words && index < words->size(); ++index) {
    const Address table = map + index * word_size;
    if (Address(words->at(index)) == (table + submap_count * word_size).align_up(page_size))
      return table;
  }
  return std::nullopt;
}

// 3.0 never clears an entry. So one counts only if its slice is in use, and by no page before it.
template <typename Record>
void add_page_map(SlabSurvey& survey, Address table, const RangeSet& free_slices) {
  absl::flat_hash_set<std::uint64_t> submaps;
  Address next_slice;
  Address end_of_page;
  std::uint64_t previous = 0;
  for_each_word(
      survey.image, {table, table + submap_count * word_size},
      [&](Address place, std::uint64_t submap) {
        if (!submaps.insert(submap).second) return;
        // 3.0 gives the first submap a single page, so other memory may follow that.
        const bool is_first = place == table;
        const AddressRange entries{Address(submap), Address(submap) + slices_in_submap * word_size};
        survey.heap.records.push_back(
            {entries.start, is_first ? entries.start + page_size : entries.end});
        for_each_word(survey.image, entries, [&](Address entry, std::uint64_t page) {
          const Address slice(((place - table) * slices_in_submap + (entry - entries.start)) /
                              word_size * mimalloc_slice);
          const bool is_same_page = std::exchange(previous, page) == page && next_slice == slice;
          next_slice = slice + mimalloc_slice;
          if (is_first && !survey.image.occupied.contains(slice)) return;
          if (!is_same_page && slice >= end_of_page && !free_slices.contains(slice) &&
              find_mapping(survey.image.map, slice) != nullptr)
            end_of_page = add_mapped_page<Record>(survey, entry, slice);
        });
      });
}

}  // namespace

bool add_mimalloc_page_maps(SlabSurvey& survey) {
  const ProcessImage& image = survey.image;
  absl::flat_hash_set<Address> seen;
  for_each_global_word(image, [&](Address place, std::uint64_t word) {
    const Address map(word);
    const auto table = word % page_size == 0 ? find_table(image, map) : std::nullopt;
    if (!table || !seen.insert(map).second) return;
    const AddressRange globals = globals_around(image, place);
    (table == map
         ? add_page_map<EarlyMappedPage>
         : add_page_map<LateMappedPage>)(survey, *table, survey_mimalloc_arenas(survey, globals));
    // A running process may have taken some meanwhile.
    const RangeSet still_free = survey_mimalloc_arenas(survey, globals);
    for (const AddressRange range : still_free.ranges()) survey.add_region(range);
  });
  return !seen.empty();
}

}  // namespace heapspy
