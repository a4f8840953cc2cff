#include "holders/untyped_hints.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>
#include <set>

#include "holders/stride.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

// Calls visit(cell, contents) for each that has no type and at least that size.
template <typename Visit>
void for_each_untyped(const BlockIndex& index, const HeapGraph& graph, std::uint64_t least_size,
                      const Visit& visit) {
  index.for_each([&](Node cell, AddressRange contents) {
    if (contents.size() >= least_size && is_block(index.state(cell)) && !graph.has_type(cell))
      visit(cell, contents);
  });
}

// The same for about `most` of them, with the number of blocks that each stands for. A block's
// chance goes by its size, so that no large one is missed.
template <typename Visit>
void sample_untyped(const BlockIndex& index, const HeapGraph& graph, std::uint64_t least_size,
                    std::uint64_t most, const Visit& visit) {
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  for_each_untyped(index, graph, least_size, [&](Node /*cell*/, AddressRange contents) {
    ++blocks;
    bytes += contents.size();
  });
  if (blocks == 0) return;
  const std::uint64_t interval = blocks > most ? bytes / most : 1;
  std::mt19937_64 random(blocks);
  for_each_untyped(index, graph, least_size, [&](Node cell, AddressRange contents) {
    if (random() % interval >= contents.size()) return;
    visit(cell, contents,
          std::max(1.0, static_cast<double>(interval) / static_cast<double>(contents.size())));
  });
}

// Up to so many words from its start, as far as its pages are occupied.
ByteView first_words(const ProcessImage& image, MemoryWindow& window, AddressRange range,
                     std::size_t words) {
  const std::size_t size = std::min({std::uint64_t{words} * word_size, range.size(),
                                     image.occupied.end_of_run(range.start) - range.start}) /
                           word_size * word_size;
  return size > 0 && window.try_view(range.start, size) ? window.view(range.start, size)
                                                        : ByteView();
}

struct Estimate {
  std::uint64_t samples = 0;
  double blocks = 0;
  double bytes = 0;

  void add(AddressRange contents, double weight) {
    ++samples;
    blocks += weight;
    bytes += weight * static_cast<double>(contents.size());
  }
};

class Labeller {
 public:
  Labeller(const ProcessImage& image, const BlockIndex& index) : image_(image), index_(index) {
    std::set<std::string_view> with_code;
    for (const Mapping& mapping : image.map) {
      if (mapping.executable) with_code.insert(mapping.path);
    }
    std::vector<AddressRange> ranges;
    for (const Mapping& mapping : image.map) {
      if (mapping.readable && !mapping.writable && !mapping.shared && mapping.inode != 0 &&
          with_code.contains(mapping.path))
        ranges.push_back(mapping.range);
    }
    // A mapped data file, or a page that was written and then protected, may have secrets.
    constants_ = RangeSet(std::move(ranges)).without(image.globals).without(image.occupied);
  }

  // Empty if it has none.
  std::string_view label_of(AddressRange contents) {
    constexpr std::size_t owner_words = 3;
    const ByteView header = first_words(image_, window_, contents, header_words);
    std::string_view label = label_in(header);
    const std::size_t end = std::min(header.size(), owner_words * word_size);
    for (std::size_t offset = 0; offset < end && label.empty(); offset += word_size) {
      if (const auto owner = index_.block_at(Address(MemoryWindow::word_at(header, offset))))
        label = label_of_owner(*owner);
    }
    return label;
  }

 private:
  static constexpr std::size_t header_words = 24;

  std::string_view label_of_owner(Node owner) {
    const auto [known, is_new] = owners_.try_emplace(owner);
    if (is_new) {
      known->second =
          label_in(first_words(image_, owner_window_, index_.contents(owner), header_words));
    }
    return known->second;
  }

  std::string_view label_in(ByteView words) {
    constexpr std::size_t most_texts = 4096;
    for (std::size_t offset = 0; offset < words.size(); offset += word_size) {
      const Address address(MemoryWindow::word_at(words, offset));
      if (!address || !constants_.contains(address)) continue;
      auto text = texts_.find(address);
      if (text == texts_.end() && texts_.size() < most_texts)
        text = texts_.emplace(address, name_at(address)).first;
      if (text != texts_.end() && !text->second.empty()) return text->second;
    }
    return {};
  }

  // Empty unless a short C string is there, which starts with a letter.
  std::string name_at(Address address) const {
    constexpr std::uint64_t longest = 64;
    constexpr std::size_t shortest = 3;
    const Bytes bytes =
        image_.read_bytes(address, std::min(longest, constants_.end_of_run(address) - address));
    const auto end =
        std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte < ' ' || byte > '~'; });
    std::string text(bytes.begin(), end);
    const bool is_name = end != bytes.end() && *end == 0 && text.size() >= shortest &&
                         (bytes.front() | 0x20) >= 'a' && (bytes.front() | 0x20) <= 'z';
    return is_name ? text : "";
  }

  const ProcessImage& image_;
  const BlockIndex& index_;
  RangeSet constants_;
  MemoryWindow window_{image_};
  MemoryWindow owner_window_{image_};
  std::map<Address, std::string> texts_;
  absl::flat_hash_map<Node, std::string_view> owners_;
};

// 0 if it has none.
std::uint64_t stride_of(const ProcessImage& image, const BlockIndex& index, MemoryWindow& window,
                        AddressRange contents) {
  const ByteView words = first_words(image, window, contents, stride_words);
  std::bitset<stride_words> is_pointer;
  for (std::size_t offset = 0; offset < words.size(); offset += word_size) {
    const Address word(MemoryWindow::word_at(words, offset));
    is_pointer[offset / word_size] = word && index.find(word).has_value();
  }
  return find_period(is_pointer).value_or(0) * word_size;
}

}  // namespace

std::vector<TypeCount> find_labels(const ProcessImage& image, const BlockIndex& index,
                                   const HeapGraph& graph) {
  constexpr std::uint64_t least_size = 1000;
  constexpr std::uint64_t most_read = 1 << 14;
  // One block may point to any text by chance.
  constexpr std::uint64_t least_blocks = 4;
  constexpr std::size_t most_labels = 30;
  Labeller labeller(image, index);
  std::map<std::string_view, Estimate> by_label;
  sample_untyped(index, graph, least_size, most_read,
                 [&](Node /*cell*/, AddressRange contents, double weight) {
                   by_label[labeller.label_of(contents)].add(contents, weight);
                 });
  std::vector<TypeCount> labels;
  for (const auto& [label, count] : by_label) {
    if (label.empty() || count.samples < least_blocks) continue;
    labels.push_back({std::string(label), static_cast<std::uint64_t>(std::llround(count.blocks)),
                      static_cast<std::uint64_t>(count.bytes)});
  }
  std::ranges::stable_sort(labels, std::greater(), &TypeCount::bytes);
  labels.resize(std::min(labels.size(), most_labels));
  return labels;
}

std::vector<StrideCount> find_strides(const ProcessImage& image, const BlockIndex& index,
                                      const HeapGraph& graph) {
  constexpr std::uint64_t least_size = 32 << 10;
  struct OfKind {
    Estimate all;
    Estimate sampled;
    std::map<std::uint64_t, Estimate> by_stride;
  };
  std::map<BlockKind, OfKind> kinds;
  std::uint64_t all_bytes = 0;
  for_each_untyped(index, graph, least_size, [&](Node cell, AddressRange contents) {
    kinds[graph[cell].kind].all.add(contents, 1);
    all_bytes += contents.size();
  });
  if (kinds.empty()) return {};
  // One search takes about as long as a scan does for 200 KiB.
  const auto most_read = std::clamp<std::uint64_t>(all_bytes >> 20, 48, 256);
  MemoryWindow window(image);
  sample_untyped(index, graph, least_size, most_read,
                 [&](Node cell, AddressRange contents, double weight) {
                   OfKind& kind = kinds[graph[cell].kind];
                   kind.sampled.add(contents, weight);
                   kind.by_stride[stride_of(image, index, window, contents)].add(contents, weight);
                 });
  std::vector<StrideCount> counts;
  for (const auto& [kind, of] : kinds) {
    // Running totals are rounded, so that the parts come to the whole.
    Estimate so_far;
    StrideCount given;
    for (const auto& [stride, part] : of.by_stride) {
      so_far.blocks += part.blocks;
      so_far.bytes += part.bytes;
      const std::uint64_t blocks = std::llround(of.all.blocks * so_far.blocks / of.sampled.blocks);
      const std::uint64_t bytes = std::llround(of.all.bytes * so_far.bytes / of.sampled.bytes);
      if (blocks == given.blocks) continue;
      if (stride > 0) counts.push_back({kind, stride, blocks - given.blocks, bytes - given.bytes});
      given = {.blocks = blocks, .bytes = bytes};
    }
  }
  return counts;
}

}  // namespace heapspy
