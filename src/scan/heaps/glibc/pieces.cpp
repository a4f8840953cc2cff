#include "scan/heaps/glibc/pieces.h"

#include <algorithm>

#include "base_arch/registers.h"
#include "scan/heaps/glibc/arenas.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

class PieceFinder {
 public:
  PieceFinder(const ProcessImage& image, Address top_end) : image_(image), top_end_(top_end) {}

  // The end of the piece whose first chunk this is. Chunks have to be offered in order.
  std::optional<Address> try_chunk(Address first) {
    constexpr int attempts_while_running = 8;
    if (first < searched_until_ || !probe_.try_view(first, chunk_header) ||
        probe_.word(first) != 0 || probe_.word(first + word_size) % chunk_header != previous_in_use)
      return std::nullopt;
    for (int attempt = 1;; ++attempt) {
      const Chain chain = follow(first);
      const bool is_long = chain.chunks >= telling_length;
      if (!chain.is_whole && is_long && image_.is_running && attempt < attempts_while_running)
        continue;
      // To try each chunk of a broken chain in turn would take quadratic time.
      if (chain.is_whole || is_long) searched_until_ = chain.end;
      return chain.is_whole ? std::optional(chain.end) : std::nullopt;
    }
  }

 private:
  static constexpr std::uint64_t telling_length = 4;

  struct Chain {
    Address end;
    std::uint64_t chunks = 0;
    bool is_whole = false;
  };

  Chain follow(Address first) {
    window_.forget();
    Chain chain{first};
    for (std::uint64_t previous_size = 0;; ++chain.chunks) {
      const Address chunk = chain.end;
      if (!window_.try_view(chunk, chunk_header)) return {chunk - previous_size, chain.chunks};
      const std::uint64_t head = window_.word(chunk + word_size);
      if (const auto end = end_at_fence(chunk - previous_size, previous_size, head))
        return {*end, chain.chunks, true};
      const std::uint64_t size = head & ~previous_in_use;
      if (size == 0 || size % chunk_header != 0 || size > address_bits ||
          ((head & previous_in_use) == 0 && window_.word(chunk) != previous_size))
        return {chunk - previous_size, chain.chunks};
      if (chunk + size == top_end_) return {top_end_, chain.chunks, true};
      previous_size = size;
      chain.end = chunk + size;
      const bool may_be_new = image_.is_running && chain.chunks >= telling_length;
      if (!image_.occupied.contains(chain.end) && !may_be_new) return {chunk, chain.chunks};
    }
  }

  const ProcessImage& image_;
  Address top_end_;
  Address searched_until_;
  MemoryWindow probe_{image_};
  MemoryWindow window_{image_};
};

}  // namespace

// What was left of the top chunk may be as small as a fence post too.
std::optional<Address> end_at_fence(Address chunk, std::uint64_t size, std::uint64_t next_head) {
  if (size != chunk_header || next_head != (chunk_header | previous_in_use)) return std::nullopt;
  const Address end = (chunk + 1).align_up(page_size);
  const bool is_fence = end - chunk >= 2 * chunk_header && end - chunk <= 3 * chunk_header;
  return is_fence ? std::optional(end) : std::nullopt;
}

std::optional<Address> find_next_piece(const ProcessImage& image, AddressRange rest) {
  PieceFinder finder(image, rest.end);
  std::optional<Address> found;
  image.occupied.for_each_part_of(rest, [&](AddressRange part) {
    for (Address chunk = part.start; !found && chunk < part.end; chunk = chunk + chunk_header) {
      if (const auto end = finder.try_chunk(chunk); end && *end <= rest.end) found = chunk;
    }
  });
  return found;
}

std::vector<AddressRange> find_pieces(const ProcessImage& image, const RangeSet& memory,
                                      std::span<const Address> hints, Address top_end) {
  PieceFinder finder(image, top_end);
  std::vector<AddressRange> pieces;
  const auto try_start = [&](Address start) {
    if (const auto end = finder.try_chunk(start.align_up(chunk_header)))
      pieces.push_back({start, *end});
  };
  auto hint = hints.begin();
  for (const AddressRange range : memory.ranges()) {
    for (Address page = range.start.align_down(page_size); page < range.end;
         page = page + page_size) {
      if (range.contains(page)) try_start(page);
      for (; hint != hints.end() && *hint < page + page_size; ++hint) try_start(*hint);
    }
  }
  return pieces;
}

}  // namespace heapspy
