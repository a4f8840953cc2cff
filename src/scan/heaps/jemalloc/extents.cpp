#include "scan/heaps/jemalloc/extents.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "scan/overlaps.h"

namespace heapspy {
namespace {

constexpr std::uint64_t jemalloc_page = 4096;

struct LeafShape {
  std::uint64_t pages;
  std::uint64_t entry_size;

  std::uint64_t size() const { return pages * entry_size; }
};
// The tree has two levels, or three if it was built on a processor with addresses of 57 bits.
constexpr LeafShape leaf_of_two_levels{1 << 18, word_size};
constexpr LeafShape leaf_of_three_levels{1 << 15, 2 * word_size};

// How releases, and builds of them, differ.
struct JemallocBuild {
  JemallocRelease release;
  unsigned state_shift;
  unsigned class_shift;  // The state ends here.
  std::uint64_t quantum;

  // Steps of a quantum, and then four classes for each doubling. 8 comes first in any case.
  std::uint64_t size_of_class(std::uint64_t index) const {
    if (quantum == 16 && index-- == 0) return 8;
    if (index < 4) return (index + 1) * quantum;
    constexpr std::uint64_t most_doublings = 44;
    return index / 4 > most_doublings ? 0 : (5 + index % 4) * quantum << (index / 4 - 1);
  }
};
// Redis builds its copy with a quantum of 8.
constexpr std::array<JemallocBuild, 4> jemalloc_builds = {
    {{JemallocRelease::since_5_3, 17, 20, 16},
     {JemallocRelease::since_5_3, 17, 20, 8},
     {JemallocRelease::before_5_3, 16, 18, 16},
     {JemallocRelease::before_5_3, 16, 18, 8}}};

// edata_t.
struct JemallocRecord {
  std::uint64_t bits;
  std::uint64_t address;
  std::uint64_t size_and_serial;
  std::array<std::uint64_t, 5> links;
  std::array<std::uint64_t, 8> free_slots;

  AddressRange range() const {
    const Address start = Address(address).align_down(jemalloc_page);
    return {start, start + size_and_serial / jemalloc_page * jemalloc_page};
  }
  std::uint64_t field(unsigned shift, unsigned width) const {
    return bits >> shift & ((1U << width) - 1);
  }
};

// A leaf's entry: the extent's size class, the address of its record, and whether it is a slab.
struct JemallocEntry {
  std::uint64_t bits;
  bool is_tagged = true;  // If not, the word has only the address.

  Address record() const { return Address(bits & ((1ULL << 48) - 64)); }
  bool agrees(std::uint64_t size_class, bool is_slab) const {
    return !is_tagged || (bits >> 48 == size_class && ((bits & 1) != 0) == is_slab);
  }
};

enum class ExtentUse : std::uint8_t { contradictory, free, in_transit, blocks };

struct JemallocExtent {
  ExtentUse use = ExtentUse::contradictory;
  Slots slots{Address(), 0, 0};
};

JemallocExtent read_jemalloc_slab(const JemallocRecord& record, std::uint64_t size,
                                  std::uint64_t stated_free) {
  const AddressRange range = record.range();
  if (range.size() != std::lcm(size, jemalloc_page)) return {};
  JemallocExtent slab{ExtentUse::blocks, {range.start, size, range.size() / size}};
  std::uint64_t free = 0;
  for (std::size_t slot = 0; slot < slab.slots.is_free.size(); ++slot) {
    if ((record.free_slots.at(slot / 64) >> slot % 64 & 1) == 0) continue;
    slab.slots.is_free[slot] = true;
    ++free;
  }
  return free == stated_free ? slab : JemallocExtent{};
}

JemallocExtent interpret(const JemallocBuild& build, JemallocEntry entry,
                         const JemallocRecord& record) {
  constexpr std::uint64_t last_free_state = 3;
  constexpr std::uint64_t smallest_large = 4 * jemalloc_page;
  const std::uint64_t state =
      record.field(build.state_shift, build.class_shift - build.state_shift);
  const std::uint64_t size_class = record.field(build.class_shift, 8);
  const std::uint64_t size = build.size_of_class(size_class);
  // An extent that holds no block has a class beyond the last.
  if (state != 0) {
    if (size != 0) return {};
    return {state <= last_free_state ? ExtentUse::free : ExtentUse::in_transit};
  }
  if (size == 0) return {ExtentUse::in_transit};
  const bool is_slab = record.field(12, 1) != 0;
  if (!entry.agrees(size_class, is_slab)) return {};
  if (is_slab) {
    return size < smallest_large
               ? read_jemalloc_slab(record, size, record.field(build.class_shift + 8, 10))
               : JemallocExtent{};
  }
  // A large block may start anywhere in an extra page. Since 5.3.1 it can be smaller than its
  // class. A small one that the profiler samples has a large extent too.
  const AddressRange range = record.range();
  const std::uint64_t room =
      range.size() - (Address(record.address) != range.start ? jemalloc_page : 0);
  if (size >= smallest_large && (room <= size / 5 * 4 || room > size + jemalloc_page)) return {};
  return {ExtentUse::blocks, {Address(record.address), std::min(size, room), 1}};
}

class JemallocLeaf {
 public:
  JemallocLeaf(SlabSurvey& survey, const RangeSet& base, Address leaf, LeafShape shape)
      : survey_(survey), base_(base), leaf_(leaf), shape_(shape) {}

  std::optional<JemallocRelease> add_extents() {
    const AddressRange table{leaf_, leaf_ + shape_.size()};
    if (base_.end_of_run(leaf_) < table.end) return std::nullopt;
    const int attempts = survey_.image.is_running ? 4 : 1;
    for (int attempt = 1; attempt <= attempts; ++attempt) {
      const std::vector<Address> starts = find_starts(table);
      survey_.memory.forget();
      const JemallocBuild* const build = choose_build(starts, attempt == attempts);
      if (build == nullptr) continue;
      for (const Address place : starts) add_extent(*build, place);
      return build->release;
    }
    return std::nullopt;
  }

 private:
  // The entries at which an extent may start.
  std::vector<Address> find_starts(AddressRange table) const {
    std::vector<Address> starts;
    Address previous;
    for_each_word(survey_.image, table, [&](Address place, std::uint64_t word) {
      if ((place - leaf_) % shape_.entry_size != 0) return;
      const Address record = JemallocEntry{word}.record();
      if (std::exchange(previous, record) != record && base_.contains(record))
        starts.push_back(place);
    });
    return starts;
  }

  JemallocEntry entry_at(Address place) const {
    return {survey_.memory.read<std::uint64_t>(place).value_or(0), shape_.entry_size == word_size};
  }

  // Only if the extent starts at the page that the entry stands for.
  std::optional<JemallocRecord> record_at(Address place) const {
    const Address address = entry_at(place).record();
    const auto record =
        base_.contains(address) ? survey_.memory.read<JemallocRecord>(address) : std::nullopt;
    const bool starts_here =
        record && record->range().start < record->range().end &&
        record->address / jemalloc_page % shape_.pages == (place - leaf_) / shape_.entry_size;
    return starts_here ? record : std::nullopt;
  }

  // The one that makes sense of the most extents. Null if it is not a leaf.
  const JemallocBuild* choose_build(std::span<const Address> starts, bool is_last_try) const {
    constexpr std::size_t most_tried = 256;
    std::array<std::size_t, jemalloc_builds.size()> votes{};
    std::size_t tried = 0;
    std::size_t found = 0;
    for (const Address place : starts) {
      // A running process may have joined thousands of extents since the leaf was read.
      if (entry_at(place).bits == 0) continue;
      if (tried == most_tried) break;
      ++tried;
      const auto record = record_at(place);
      found += record ? 1 : 0;
      for (std::size_t index = 0; record && index < votes.size(); ++index) {
        const ExtentUse use = interpret(jemalloc_builds.at(index), entry_at(place), *record).use;
        votes.at(index) += use == ExtentUse::blocks || use == ExtentUse::free ? 1 : 0;
      }
    }
    // A table that is no leaf may have an entry in the right place by chance.
    if (found == 0 || 4 * found < tried) return nullptr;
    const auto* const best = std::ranges::max_element(votes);
    if (2 * *best >= found) return &jemalloc_builds.at(best - votes.begin());
    survey_.heap.broken_records += is_last_try && found > 2 ? found : 0;
    return nullptr;
  }

  void add_extent(const JemallocBuild& build, Address place) {
    const Address first_record = entry_at(place).record();
    if (!record_at(place)) return;
    AddressRange range;
    const auto read = [&] {
      const auto record = record_at(place);
      if (!record) return true;
      range = record->range();
      const JemallocEntry entry = entry_at(place);
      const JemallocExtent extent = interpret(build, entry, *record);
      if (extent.use == ExtentUse::contradictory || !survey_.add_slab(entry.record(), extent.slots))
        return false;
      if (extent.use != ExtentUse::in_transit) survey_.add_region(range);
      return true;
    };
    if (!survey_.examine({first_record, first_record + sizeof(JemallocRecord)}, read))
      survey_.heap.left_out.push_back(range);
  }

  SlabSurvey& survey_;
  const RangeSet& base_;
  Address leaf_;
  LeafShape shape_;
};

// Empty unless it is a table of the middle level, and so has nothing but leaves.
std::vector<Address> leaves_under(const ProcessImage& image, const RangeSet& base, Address table) {
  constexpr std::uint64_t table_size = (1 << 15) * word_size;
  std::vector<AddressRange> parts = {{table, table + table_size}};
  std::vector<Address> leaves;
  for_each_word(image, parts.front(), [&](Address /*place*/, std::uint64_t leaf) {
    parts.push_back({leaves.emplace_back(leaf), Address(leaf) + leaf_of_three_levels.size()});
  });
  const bool are_in_base = std::ranges::all_of(parts, [&](AddressRange part) {
    return part.start < part.end && base.end_of_run(part.start) >= part.end;
  });
  return are_in_base && drop_overlapping(parts, std::identity()) == 0 ? leaves
                                                                      : std::vector<Address>();
}

}  // namespace

std::optional<JemallocRelease> add_jemalloc_extents(SlabSurvey& survey, const RangeSet& base,
                                                    Address table) {
  const std::vector<Address> leaves = leaves_under(survey.image, base, table);
  std::optional<JemallocRelease> found;
  for (const Address leaf : leaves) {
    if (const auto release = JemallocLeaf(survey, base, leaf, leaf_of_three_levels).add_extents())
      found = release;
  }
  return found ? found : JemallocLeaf(survey, base, table, leaf_of_two_levels).add_extents();
}

}  // namespace heapspy
