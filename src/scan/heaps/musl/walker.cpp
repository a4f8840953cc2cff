#include "scan/heaps/musl/walker.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "scan/heaps/slabs/walker.h"
#include "scan_arch/layouts.h"

namespace heapspy {
namespace {

// mallocng's slabs are called groups. One has a mapping of its own, or lies in a slot of another.
constexpr std::uint64_t musl_unit = 16;
constexpr std::uint64_t musl_page = 4096;
constexpr std::uint8_t slot_header = 4;  // It lies before a block, in the slot before.
constexpr std::array<std::uint16_t, 48> units_of_class = {
    1,   2,   3,   4,    5,    6,    7,    8,    9,    10,   12,   15,   18,   20,   25,   31,
    36,  42,  50,  63,   72,   84,   102,  127,  146,  170,  204,  255,  292,  340,  409,  511,
    584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};

// struct malloc_context.
struct MuslContext {
  std::uint64_t secret;
  std::uint32_t is_ready;
  std::array<std::uint64_t, 5> spare_records;
  std::uint64_t first_area;
  std::array<std::uint64_t, 2 + units_of_class.size()> lists;
  std::array<std::uint64_t, units_of_class.size()> slots_of_class;
};

// struct meta.
struct GroupRecord {
  std::array<std::uint64_t, 2> links;
  std::uint64_t group;
  std::uint32_t available;
  std::uint32_t freed;
  std::uint64_t bits;

  std::uint64_t slot_count() const { return bits % 32 + 1; }
  bool is_donated() const {
    return (bits & 32) == 0;
  }  // By the loader, from a library's last page.
  std::uint64_t size_class() const { return bits >> 6 & 63; }
  std::uint64_t mapped_bytes() const { return bits >> 12 << 12; }
  std::uint64_t slot_size() const {
    if (slot_count() == 1 && mapped_bytes() != 0) return mapped_bytes() - musl_unit;
    return size_class() < units_of_class.size() ? units_of_class.at(size_class()) * musl_unit : 0;
  }
};

// struct meta_area: a page of records.
struct RecordArea {
  static constexpr std::uint32_t capacity = 101;

  std::uint64_t secret;
  std::uint64_t next;
  std::uint32_t count;
};

// A block that is smaller than its slot starts further in each time, and the slot's end says how
// much of it is unused. If the headers make no sense, they are being written.
AddressRange block_in_musl_slot(MemoryWindow& window, AddressRange slot) {
  struct Header {
    std::uint8_t has_long_offset;
    std::uint8_t bits;  // Three for the unused bytes or one of these marks, and the slot's number.
    std::uint16_t offset;
  };
  constexpr unsigned count_is_at_end = 5;
  constexpr unsigned holds_group = 6;
  constexpr unsigned starts_further_in = 7;
  const auto read = [&](Address end, auto& value) {
    if (!window.try_view(end - sizeof value, sizeof value)) return false;
    std::memcpy(&value, window.view(end - sizeof value, sizeof value).data(), sizeof value);
    return true;
  };
  Header header{};
  if (!read(slot.start, header)) return slot;
  if (header.bits >> 5 == holds_group) return {};
  Address start = slot.start;
  if (header.bits == starts_further_in << 5) {
    start = start + header.offset * musl_unit;
    if (start >= slot.end || !read(start, header)) return slot;
  }
  std::uint32_t unused = header.bits >> 5;
  if (unused > count_is_at_end ||
      (unused == count_is_at_end && !read(slot.end - slot_header, unused)) ||
      unused > slot.end - slot_header - start)
    return slot;
  return {start, slot.end - unused / musl_unit * musl_unit};
}

class MuslGroups {
 public:
  explicit MuslGroups(SlabSurvey& survey) : survey_(survey) {}

  void add_all(Address context_address, const MuslContext& context) {
    std::vector<Address> areas;
    for (Address next(context.first_area); next;) {
      const auto area = survey_.memory.read<RecordArea>(next);
      if (!area || area->secret != context.secret || area->count != RecordArea::capacity ||
          next.value() % musl_page != 0 || !seen_areas_.insert(next).second) {
        // A new area is linked before it is filled in.
        survey_.heap.broken_records += survey_.image.is_running && !areas.empty() ? 0 : 1;
        break;
      }
      areas.push_back(next);
      survey_.heap.records.push_back({next, next + musl_page});
      next = Address(area->next);
    }
    survey_.heap.records.push_back({context_address, context_address + sizeof context});
    for_each_record(areas, [&](Address /*place*/, const GroupRecord& record) {
      if (record.mapped_bytes() == 0) inner_groups_.emplace_back(record.group);
    });
    std::ranges::sort(inner_groups_);
    for_each_record(areas, [&](Address place, const GroupRecord& record) {
      if (survey_.examine({place, place + sizeof record}, [&] { return add_group(place); })) return;
      // A group that lies in a slot takes at most half a page.
      survey_.heap.left_out.push_back(
          {Address(record.group), Address(record.group) + musl_page / 2});
    });
    const bool is_changing =
        survey_.image.is_running || std::ranges::any_of(areas, [&](Address area) {
          return survey_.is_in_hand({area, area + musl_page});
        });
    if (!is_changing && slots_of_class_ != context.slots_of_class) ++survey_.heap.broken_records;
  }

 private:
  template <typename Visit>
  void for_each_record(std::span<const Address> areas, const Visit& visit) const {
    for (const Address area : areas) {
      for (std::uint32_t index = 0; index < RecordArea::capacity; ++index) {
        const Address place = area + sizeof(RecordArea) + index * sizeof(GroupRecord);
        const auto record = survey_.memory.read<GroupRecord>(place);
        if (record && record->group != 0) visit(place, *record);
      }
    }
  }

  bool add_group(Address place) {
    const GroupRecord record = survey_.memory.read<GroupRecord>(place).value_or(GroupRecord{});
    if (record.group == 0) return true;
    const std::uint64_t size = record.slot_size();
    const std::uint64_t count = record.slot_count();
    const std::uint64_t is_free = record.available | record.freed;
    const Address first = Address(record.group) + musl_unit;
    const std::uint64_t needed = musl_unit + count * size;
    if (size == 0 || is_free >> count != 0 || record.group % musl_unit != 0 ||
        (record.mapped_bytes() != 0 && record.mapped_bytes() < needed))
      return false;
    // Slots that hold groups are passed over, which cuts the rest into runs.
    auto inner = std::ranges::lower_bound(inner_groups_, first);
    for (std::uint64_t slot = 0; slot < count;) {
      inner = std::find_if(inner, inner_groups_.end(),
                           [&](Address group) { return group >= first + slot * size; });
      const std::uint64_t end =
          inner != inner_groups_.end() ? std::min(count, (*inner - first) / size) : count;
      Slots run(first + slot * size, size, end - slot);
      for (std::uint64_t index = slot; index < end; ++index)
        run.is_free[index - slot] = (is_free >> index & 1) != 0;
      if (!survey_.add_slab(place, run)) return false;
      slot = end + 1;
    }
    // An inner group is part of another's region. If that one is not found, it is left out too.
    if (record.mapped_bytes() != 0 || record.is_donated())
      survey_.add_region(
          {first - musl_unit, first - musl_unit + std::max(needed, record.mapped_bytes())});
    if (!record.is_donated() && record.size_class() < slots_of_class_.size())
      slots_of_class_.at(record.size_class()) += count;
    return true;
  }

  SlabSurvey& survey_;
  absl::flat_hash_set<Address> seen_areas_;
  std::vector<Address> inner_groups_;  // Sorted.
  std::array<std::uint64_t, units_of_class.size()> slots_of_class_{};
};

std::unique_ptr<HeapWalker> find_musl_heap(const ProcessImage& image, const RangeSet& /*taken*/) {
  if (!slab_layouts_are_known) return nullptr;
  std::unique_ptr<HeapWalker> walker;
  for_each_global_word(image, [&](Address place, std::uint64_t word) {
    const auto area = !walker && word % musl_page == 0
                          ? read_if_occupied<RecordArea>(image, Address(word))
                          : std::nullopt;
    if (!area || area->count != RecordArea::capacity) return;
    const Address address = place - offsetof(MuslContext, first_area);
    const auto context = image.read<MuslContext>(address);
    if (!context || context->secret != area->secret || context->is_ready != 1) return;
    SlabSurvey survey(image);
    survey.heap.block_in_slot = block_in_musl_slot;
    survey.heap.overhead = slot_header;
    MuslGroups(survey).add_all(address, *context);
    walker = make_slab_walker(std::move(survey));
  });
  return walker;
}

}  // namespace

const HeapKind musl_heap{"musl", find_musl_heap};

}  // namespace heapspy
