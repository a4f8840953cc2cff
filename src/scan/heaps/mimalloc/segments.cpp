#include "scan/heaps/mimalloc/segments.h"

#include <algorithm>
#include <array>
#include <set>

#include "scan/heaps/mimalloc/page.h"

namespace heapspy {
namespace {

constexpr std::uint64_t slices_in_segment = 512;

// The end of mi_segment_t's own fields. What comes before them differs between releases.
struct SegmentHeader {
  std::uint64_t slices;
  std::uint64_t header_slices;
  std::uint32_t is_huge;
  std::uint64_t records;
  std::uint64_t owner;
};

struct MimallocSegment {
  AddressRange range;
  SegmentHeader header;
  Address records;  // One for each slice. That of a page's first slice describes the page.
};

// mi_page_t, up to 2.1.2. It does not say where the blocks start.
struct EarlyPageRecord {
  std::uint32_t slices;
  std::uint32_t offset;
  std::uint16_t flags;
  std::uint16_t capacity;
  std::uint16_t reserved;
  std::uint64_t free;
  std::uint32_t used;
  std::uint32_t block_size;
  std::uint64_t freed_locally;
  std::uint64_t freed_by_others;
  std::uint64_t heap;
  std::array<std::uint64_t, 3> links;
};

// And since.
struct LatePageRecord {
  std::uint32_t slices;
  std::uint32_t offset;
  std::uint16_t flags;
  std::uint16_t capacity;
  std::uint16_t reserved;
  std::uint64_t free;
  std::uint64_t freed_locally;
  std::uint16_t used;
  std::uint64_t block_size;
  std::uint64_t start;
  std::uint64_t freed_by_others;
  std::uint64_t heap;
  std::array<std::uint64_t, 3> links;
};

// Some slices in a row: a page, or free memory.
struct SliceSpan {
  std::uint64_t slices = 0;  // 0 if the record is not the first of a span.
  MimallocPage page;
  Address delayed_list;  // In the heap that owns the page, if one does.

  // The block size does not tell: it is also set while a span is split, joined or released.
  bool is_free() const { return page.reserved == 0 && page.capacity == 0 && page.used == 0; }
};

template <typename Record>
SliceSpan span_of(const Record& record, Address start, std::uint64_t delayed_list_offset) {
  return {record.offset == 0 ? record.slices : 0,
          {start, record.block_size, record.reserved, record.capacity, record.used,
           Address(record.free), Address(record.freed_locally), Address(record.freed_by_others)},
          record.heap != 0 ? Address(record.heap) + delayed_list_offset : Address()};
}

template <std::uint64_t (*OffsetOfBlocks)(std::uint64_t block_size)>
SliceSpan read_early_span(const MemoryReader& memory, Address place, Address start) {
  constexpr std::uint64_t delayed_list = 2840;
  constexpr std::uint32_t too_large_to_say = 1U << 31;
  const auto record = memory.read<EarlyPageRecord>(place).value_or(EarlyPageRecord{});
  SliceSpan span = span_of(record, start + OffsetOfBlocks(record.block_size), delayed_list);
  if (record.block_size == too_large_to_say) span.page.block_size = span.slices * mimalloc_slice;
  return span;
}

SliceSpan read_late_span(const MemoryReader& memory, Address place, Address /*start*/) {
  const auto record = memory.read<LatePageRecord>(place).value_or(LatePageRecord{});
  return span_of(record, Address(record.start), word_size);
}

std::uint64_t offset_in_2_0(std::uint64_t size) {
  return size <= 1024 ? 384 : 0;
}
std::uint64_t offset_in_2_1(std::uint64_t size) {
  return size <= 64 ? 3 * size : size <= 512 ? size : 0;
}

struct SegmentLayout {
  std::uint64_t record_size;
  SliceSpan (*read)(const MemoryReader&, Address record, Address start);
};
constexpr std::array<SegmentLayout, 3> segment_layouts = {
    {{sizeof(EarlyPageRecord), read_early_span<offset_in_2_0>},
     {sizeof(EarlyPageRecord), read_early_span<offset_in_2_1>},
     {sizeof(LatePageRecord), read_late_span}}};

std::optional<MimallocSegment> read_segment(const MemoryReader& memory, Address start) {
  constexpr std::uint64_t most_header_slices = 4;
  for (Address place = start + 192; place < start + 384; place = place + word_size) {
    const auto header = memory.read<SegmentHeader>(place);
    if (!header) break;
    // The first span is the header itself. A secure build keeps the last slice as a guard.
    if (header->header_slices - 1 < most_header_slices && header->slices > header->header_slices &&
        header->slices <= UINT32_MAX &&
        (header->is_huge == 1 || (header->is_huge == 0 && header->slices == slices_in_segment)) &&
        std::min(header->slices, slices_in_segment) - header->records <= 1 &&
        memory.read<std::uint64_t>(place + sizeof *header) == header->header_slices) {
      return MimallocSegment{
          {start, start + header->slices * mimalloc_slice}, *header, place + sizeof *header};
    }
  }
  return std::nullopt;
}

class MimallocSegments {
 public:
  explicit MimallocSegments(SlabSurvey& survey) : survey_(survey) {}

  bool add_all() {
    std::vector<MimallocSegment> segments;
    for_each_boundary(survey_.image, slices_in_segment * mimalloc_slice, [&](Address start) {
      if (const auto segment = read_segment(survey_.memory, start)) segments.push_back(*segment);
    });
    if (segments.empty()) return false;
    const SegmentLayout& layout = *std::ranges::max_element(
        segment_layouts, {}, [&](const SegmentLayout& each) { return votes_for(each, segments); });
    // A segment that has been freed keeps its header, even within a huge block that came later.
    Address end_of_blocks;
    for (const MimallocSegment& segment : segments) {
      if (segment.range.start >= end_of_blocks && add_segment(layout, segment))
        end_of_blocks = segment.range.end;
    }
    // A block that another thread frees goes there if its page was full.
    for (const Address list : delayed_lists_) {
      survey_.add_cached_list(list, [&](const std::vector<Address>& blocks) {
        return survey_.image.read_pointer(list) == blocks.front();
      });
    }
    return true;
  }

 private:
  SliceSpan span_at(const SegmentLayout& layout, const MimallocSegment& segment,
                    std::uint64_t slice) const {
    SliceSpan span = layout.read(survey_.memory, segment.records + slice * layout.record_size,
                                 segment.range.start + slice * mimalloc_slice);
    if (span.slices > segment.header.slices - slice) span.slices = 0;
    return span;
  }

  // Whether the blocks lie within the span, and as many as fit.
  static bool fills(const MimallocSegment& segment, std::uint64_t slice, const SliceSpan& span) {
    const Address start = segment.range.start + slice * mimalloc_slice;
    const AddressRange range{start, start + span.slices * mimalloc_slice};
    const MimallocPage& page = span.page;
    return range.contains(page.start) && page.block_size >= word_size &&
           page.reserved == (range.end - page.start) / page.block_size &&
           (!page.free || (page.free - page.start) % page.block_size == 0);
  }

  int votes_for(const SegmentLayout& layout, std::span<const MimallocSegment> segments) const {
    constexpr int enough = 2048;
    int votes = 0;
    for (const MimallocSegment& segment : segments) {
      for (std::uint64_t slice = segment.header.header_slices;
           slice < segment.header.records && votes < enough;) {
        const SliceSpan span = span_at(layout, segment, slice);
        if (span.slices == 0) break;
        votes += span.is_free() || fills(segment, slice, span) ? 1 : -1;
        slice += span.slices;
      }
    }
    return votes;
  }

  // Returns whether it has a page.
  bool add_segment(const SegmentLayout& layout, const MimallocSegment& segment) {
    const auto start_of = [&](std::uint64_t slice) {
      return segment.range.start + slice * mimalloc_slice;
    };
    survey_.heap.records.push_back({segment.range.start, start_of(segment.header.header_slices)});
    const std::size_t slabs_before = survey_.heap.slabs.size();
    for (std::uint64_t slice = segment.header.header_slices; slice < segment.header.records;) {
      SliceSpan span;
      const Address record = segment.records + slice * layout.record_size;
      const auto read = [&] {
        span = span_at(layout, segment, slice);
        // In a running process, the spans before may have been joined with this one meanwhile.
        if (span.slices == 0) return survey_.skip_record();
        return span.is_free() ||
               (fills(segment, slice, span) && add_mimalloc_page(survey_, record, span.page));
      };
      const bool is_sound = survey_.examine({record, record + layout.record_size}, read);
      if (span.slices == 0 && !is_sound) break;
      const AddressRange range{start_of(slice), start_of(slice + span.slices)};
      survey_.add_region(range);
      if (!is_sound) survey_.heap.left_out.push_back(range);
      if (is_sound && !span.is_free() && span.delayed_list)
        delayed_lists_.insert(span.delayed_list);
      slice += std::max<std::uint64_t>(span.slices, 1);
    }
    return survey_.heap.slabs.size() > slabs_before;
  }

  SlabSurvey& survey_;
  std::set<Address> delayed_lists_;
};

}  // namespace

bool add_mimalloc_segments(SlabSurvey& survey) {
  return MimallocSegments(survey).add_all();
}

}  // namespace heapspy
