#include "scan/heaps/pymalloc/walker.h"

#include <algorithm>
#include <set>

#include "scan/heaps/slabs/walker.h"
#include "scan_arch/layouts.h"

namespace heapspy {
namespace {

// An arena is one mapping, cut into pools. A pool is a slab that starts with its record.
constexpr std::uint64_t pymalloc_arena_bytes = 1 << 20;
constexpr std::uint64_t pool_bytes = 16 << 10;
constexpr std::uint64_t pymalloc_unit = 16;
constexpr std::uint32_t pymalloc_classes = 32;

// struct pool_header.
struct PoolRecord {
  std::uint32_t used;
  std::uint32_t padding;
  std::uint64_t free_list;
  std::array<std::uint64_t, 2> links;
  std::uint32_t arena;  // Its index in the table.
  std::uint32_t size_class;
  std::uint32_t next_offset;  // The blocks from here on have never been on the free list.
  std::uint32_t last_offset;

  std::uint64_t block_size() const { return (size_class + 1) * pymalloc_unit; }
  bool has_sound_sizes() const {
    return size_class < pymalloc_classes && last_offset == pool_bytes - block_size() &&
           next_offset > sizeof(PoolRecord) && next_offset <= pool_bytes &&
           (next_offset - sizeof(PoolRecord)) % block_size() == 0;
  }
};

// struct arena_object. One that is not in use has no address, and is on a list.
struct ArenaRecord {
  std::uint64_t address;
  std::uint64_t unused_from;
  std::uint32_t free_pool_count;
  std::uint32_t pool_count;
  std::uint64_t free_pools;
  std::uint64_t next;
  std::uint64_t previous;

  AddressRange range() const { return {Address(address), Address(address) + pymalloc_arena_bytes}; }
  Address first_pool() const { return Address(address).align_up(pool_bytes); }
  bool is_in_use() const {
    return address != 0 && address % page_size == 0 && unused_from % pool_bytes == 0 &&
           unused_from - address <= pymalloc_arena_bytes && free_pool_count <= pool_count &&
           pool_count == (range().end - first_pool()) / pool_bytes;
  }
};

// The interpreter's globals point to the table of arenas, and to some of the records in it.
std::set<Address> find_arena_tables(const SlabSurvey& survey) {
  std::set<Address> tables;
  const auto try_word = [&](Address /*place*/, std::uint64_t word) {
    const Address record(word);
    if (word % word_size != 0 || survey.image.globals.contains(record) ||
        survey.image.occupied.end_of_run(record) - record < sizeof(ArenaRecord))
      return;
    const auto arena = survey.memory.read<ArenaRecord>(record);
    const auto pool = arena && arena->is_in_use()
                          ? read_if_occupied<PoolRecord>(survey.image, arena->first_pool())
                          : std::nullopt;
    if (pool && pool->has_sound_sizes()) tables.insert(record - pool->arena * sizeof(ArenaRecord));
  };
  const Module& module = *survey.image.python->module;
  for (const Segment& segment : module.image->segments()) {
    if (segment.writable) for_each_word(survey.image, module.range_of(segment), try_word);
  }
  return tables;
}

// The table's length is 16, doubled some number of times. It ends where records stop making sense.
std::vector<ArenaRecord> read_arena_table(const ProcessImage& image, Address table) {
  constexpr std::size_t longest_table = 1 << 22;
  const auto is_record = [&](const ArenaRecord& arena) {
    const std::uint64_t offset = Address(arena.next) - table;
    return arena.is_in_use() || (arena.address == 0 && offset % sizeof arena == 0 &&
                                 offset / sizeof arena < longest_table);
  };
  std::vector<ArenaRecord> arenas;
  for (std::size_t count = 16; arenas.size() < longest_table; count = arenas.size()) {
    const Address start = table + arenas.size() * sizeof(ArenaRecord);
    if (image.occupied.end_of_run(start) - start < count * sizeof(ArenaRecord)) break;
    std::vector<ArenaRecord> more(count);
    image.read_some(start, std::as_writable_bytes(std::span(more)));
    if (static_cast<std::size_t>(std::ranges::count_if(more, is_record)) <= count * 3 / 4) break;
    arenas.insert(arenas.end(), more.begin(), more.end());
  }
  return arenas;
}

Slots slots_of(Address pool, const PoolRecord& record) {
  return {pool + sizeof record, record.block_size(),
          (record.next_offset - sizeof record) / record.block_size()};
}

bool add_pool(SlabSurvey& survey, Address pool, std::size_t arena) {
  const auto record = survey.memory.read<PoolRecord>(pool);
  // A running process may have given the arena back.
  if (!record) return survey.skip_record();
  if (record->used == 0) return true;
  if (record->arena != arena || !record->has_sound_sizes()) return false;
  Slots slots = slots_of(pool, *record);
  const auto free = slots.free_list(survey.memory, Address(record->free_list));
  return free && *free + record->used == slots.is_free.size() && survey.add_slab(pool, slots);
}

// A busy pool's list may change under every reading. Its objects are still to be counted, so all
// of its blocks are taken to be in use, and held.
bool add_pool_without_list(SlabSurvey& survey, Address pool, std::size_t arena) {
  const auto record = survey.memory.read<PoolRecord>(pool);
  if (!record || record->arena != arena || !record->has_sound_sizes()) return false;
  const Slots slots = slots_of(pool, *record);
  for (std::size_t index = 0; index < slots.is_free.size(); ++index)
    survey.heap.held.push_back(slots.first + index * slots.size);
  return survey.add_slab(pool, slots);
}

void add_arena(SlabSurvey& survey, const ArenaRecord& arena, std::size_t index) {
  survey.add_region(arena.range());
  for (Address pool = arena.first_pool(); pool + pool_bytes <= arena.range().end;
       pool = pool + pool_bytes) {
    // A running process may have started on more pools since the table was read.
    if (pool.value() >= arena.unused_from && !survey.image.occupied.contains(pool)) break;
    if (!survey.examine({pool, pool + sizeof(PoolRecord)},
                        [&] { return add_pool(survey, pool, index); }) &&
        !add_pool_without_list(survey, pool, index))
      survey.heap.left_out.push_back({pool, pool + pool_bytes});
  }
}

// What follows the table in memory may be a copy of it from before it grew.
bool is_own_record(const ProcessImage& image, const ArenaRecord& arena, std::size_t index) {
  const auto first = image.read<PoolRecord>(arena.first_pool());
  return first && first->arena == index;
}

std::unique_ptr<HeapWalker> find_pymalloc_heap(const ProcessImage& image,
                                               const RangeSet& /*taken*/) {
  if (!slab_layouts_are_known || !image.python || image.python->why_unknown) return nullptr;
  SlabSurvey survey(image);
  std::set<std::uint64_t> seen;
  for (const Address table : find_arena_tables(survey)) {
    const std::vector<ArenaRecord> arenas = read_arena_table(image, table);
    for (std::size_t index = 0; index < arenas.size(); ++index) {
      const ArenaRecord& arena = arenas[index];
      if (arena.is_in_use() && is_own_record(image, arena, index) &&
          seen.insert(arena.address).second)
        add_arena(survey, arena, index);
    }
  }
  return seen.empty() ? nullptr : make_slab_walker(std::move(survey));
}

}  // namespace

const HeapKind pymalloc_heap{
    .allocator = "pymalloc", .find = find_pymalloc_heap, .stands_before_malloc = true};

}  // namespace heapspy
