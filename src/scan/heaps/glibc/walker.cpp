#include "scan/heaps/glibc/walker.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/clock.h"
#include "scan/heaps/glibc/caches.h"
#include "scan/heaps/glibc/pieces.h"

namespace heapspy {
namespace {

constexpr std::uint64_t smallest_chunk = 2 * chunk_header;

// Follows one segment's chunks by their sizes. A running process changes them meanwhile, which
// shows as a header that makes no sense. The walk then starts again from a little further back, and
// only a header that is still wrong after many such attempts counts as corrupt.
class ChunkWalk {
 public:
  ChunkWalk(const ProcessImage& image, const GlibcSegment& segment, GlibcCaches& caches,
            BlockIndex& index, std::vector<AddressRange>& gaps)
      : image_(image), segment_(segment), caches_(caches), index_(index), gaps_(gaps) {}

  bool run(const HeapWalker::Progress& progress) {
    // The naps come to 0.18 s, for a thread that has lost its processor in the middle of a change.
    constexpr std::size_t quick_attempts = 6;
    constexpr std::size_t most_attempts = 24;
    Address end = segment_.extent.end;
    for (std::size_t failures = 0;;) {
      const Address before = done_;
      if (add_chunks(end, progress)) {
        if (!std::exchange(has_next_piece_, false)) break;
        failures = 0;
        continue;
      }
      failures = done_ > before ? 1 : failures + 1;
      if (!image_.is_running || failures > most_attempts) return false;
      restarts_.resize(restarts_.size() - std::min(failures - 1, restarts_.size() - 1));
      if (failures > quick_attempts) nap(Seconds(0.01));
      window_.forget();
      if (segment_.size_field)
        end = segment_.extent.start + image_.read_pointer(segment_.size_field).value();
      if (end <= done_) break;  // The rest has been given back.
    }
    if (image_.is_running) gaps_.push_back({done_ + chunk_header, segment_.extent.end});
    return true;
  }

 private:
  static bool fits(std::uint64_t head, std::uint64_t room) {
    const std::uint64_t size = head & ~chunk_flags;
    return size != 0 && size % chunk_header == 0 && size <= room && (head & chunk_is_mapped) == 0;
  }

  bool add_chunks(Address end, const HeapWalker::Progress& progress) {
    constexpr std::uint64_t bytes_between_restarts = 16 << 10;
    Address chunk = restarts_.back();
    if (chunk + smallest_chunk > end || !window_.try_view(chunk, chunk_header)) return false;
    std::uint64_t head = window_.word(chunk + word_size);
    if (!fits(head, end - chunk)) return false;
    while (chunk < segment_.extent.end) {
      const std::uint64_t size = head & ~chunk_flags;
      const Address next = chunk + size;
      if (next == end) {  // The top chunk.
        add(chunk, next, CellState::free);
        return size >= smallest_chunk;
      }
      if (chunk >= done_) caches_.note_if_like_a_cache(chunk + chunk_header, size, window_);
      if (!window_.try_view(next, chunk_header)) return false;
      const ByteView header = window_.view(next, chunk_header);
      head = MemoryWindow::word_at(header, word_size);
      if (const auto piece_end = end_at_fence(chunk, size, head))
        return *piece_end == end || pass_over({*piece_end, end});
      // An arena's older heap ends with a fence post, and a chunk of no size.
      if (next + chunk_header == end) return head == previous_in_use;
      const bool is_in_use = (head & previous_in_use) != 0;
      if (size < smallest_chunk || !fits(head, end - next) ||
          (!is_in_use && MemoryWindow::word_at(header, 0) != size))
        return false;
      add(chunk, next, is_in_use ? CellState::unreached : CellState::free);
      chunk = next;
      if (chunk - restarts_.back() >= bytes_between_restarts) {
        restarts_.push_back(chunk);
        progress(chunk);
      }
    }
    return true;
  }

  // Memory that something else has taken with sbrk is a root. The walk goes on after it.
  bool pass_over(AddressRange rest) {
    const auto next = find_next_piece(image_, rest);
    if (!next || *next < done_) return false;
    gaps_.push_back({std::max(rest.start, done_ + chunk_header), *next});
    done_ = *next;
    restarts_ = {*next};
    has_next_piece_ = true;
    return true;
  }

  // Only the part of it that is new, and inside the segment as that was found.
  void add(Address chunk, Address next, CellState state) {
    const AddressRange part{std::max(chunk, done_), std::min(next, segment_.extent.end)};
    if (part.start >= part.end) return;
    const AddressRange cell{part.start + chunk_header,
                            std::min(part.end + chunk_header, segment_.extent.end)};
    if (cell.start >= cell.end) return;
    if (state == CellState::free || (part.start == chunk && cell.end == next + chunk_header)) {
      index_.add(cell, state);
    } else {
      gaps_.push_back(cell);
    }
    done_ = part.end;
  }

  const ProcessImage& image_;
  const GlibcSegment& segment_;
  GlibcCaches& caches_;
  BlockIndex& index_;
  std::vector<AddressRange>& gaps_;
  MemoryWindow window_{image_};
  Address done_ = segment_.first_chunk;
  std::vector<Address> restarts_{segment_.first_chunk};
  bool has_next_piece_ = false;
};

class GlibcWalker final : public HeapWalker {
 public:
  GlibcWalker(const ProcessImage& image, GlibcArenas arenas)
      : image_(image),
        arenas_(std::move(arenas)),
        layout_{.records = arenas_.arenas,
                .rules = glibc_rules,
                .is_complete = arenas_.is_complete,
                .is_map_stale = arenas_.is_map_stale} {
    for (const GlibcSegment& segment : arenas_.segments) layout_.extents.push_back(segment.extent);
    // A heap that grows while it is read has cached chunks beyond its extent.
    std::vector<AddressRange> reach = layout_.extents;
    constexpr std::uint64_t usual_growth = 64 << 20;
    for (AddressRange& range : reach) range.end = range.end + (image.is_running ? usual_growth : 0);
    reach_ = RangeSet(std::move(reach));
  }

  const Layout& layout() const override { return layout_; }

  bool walk(std::size_t extent, BlockIndex& index, std::vector<AddressRange>& gaps,
            const Progress& progress) override {
    const GlibcSegment& segment = arenas_.segments.at(extent);
    // A block may use the first word of the next chunk's header.
    index.begin_segment(segment.is_mapped_chunk ? 0 : word_size);
    if (segment.is_mapped_chunk) {
      index.add({segment.first_chunk + chunk_header, segment.extent.end}, CellState::unreached);
      return true;
    }
    if (!segment.may_be_changing && ChunkWalk(image_, segment, caches_, index, gaps).run(progress))
      return true;
    index.drop_segment();
    return false;
  }

  std::vector<Address> finish(BlockIndex& index, const ScanProgress& progress) override {
    for (const BlockIndex::Cell cell : caches_.cached_cells(arenas_.fast_bins, index, progress))
      index.set_state(cell, CellState::free);
    std::vector<Address> heads = arenas_.fast_bins;
    for (Address& head : heads) head = image_.read_pointer(head);
    return heads;
  }

  // Free chunks are on doubly linked lists, and a link points into the last word of the block that
  // lies before its chunk.
  bool is_free_link(Address where, MemoryWindow& window) const override {
    const Address block = where.align_down(chunk_header);
    if (window.holds(block - word_size, word_size)) {
      const std::uint64_t head = window.word(block - word_size);
      if (head % chunk_header != previous_in_use || head < smallest_chunk) return false;
    }
    const Address neighbour = image_.read_pointer(where);
    const Address link_back = neighbour + chunk_header + (where == block ? word_size : 0);
    return reach_.contains(neighbour) && image_.read_pointer(link_back) == block - chunk_header;
  }

 private:
  const ProcessImage& image_;
  GlibcArenas arenas_;
  Layout layout_;
  RangeSet reach_;
  GlibcCaches caches_{image_, reach_};
};

std::unique_ptr<HeapWalker> find_glibc_heap(const ProcessImage& image, const RangeSet& taken) {
  GlibcArenas arenas = find_glibc_arenas(image, taken);
  return arenas.arenas.empty() ? nullptr : std::make_unique<GlibcWalker>(image, std::move(arenas));
}

constexpr auto glibc_functions =
    std::to_array<std::string_view>({"__libc_malloc", "__libc_free", "__libc_calloc",
                                     "__libc_realloc", "__libc_memalign", "malloc_trim"});

}  // namespace

// malloc.c's static functions come first, and have no symbols in a stripped library.
const HeapKind glibc_heap{.allocator = "glibc",
                          .find = find_glibc_heap,
                          .functions = glibc_functions,
                          .unnamed_code_bytes = 20 << 10,
                          .frees_in_records = false};

}  // namespace heapspy
