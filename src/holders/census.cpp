#include "holders/census.h"

#include <algorithm>
#include <map>

#include "holders/untyped.h"
#include "holders/untyped_hints.h"
#include "scan/block_types.h"
#include "symbols/demangle.h"
#include "types/spelling.h"

namespace heapspy {
namespace {

// Counts blocks by type and, where they have none, by size and by whether they are text.
class Census {
 public:
  explicit Census(const HeapGraph& names) : names_(names) {}

  void count(BlockKind kind, std::uint64_t size, bool is_inferred = false);
  // A sampled block says where others like it may have been made.
  void note_sample(BlockKind kind, const TrackedBlock& block) {
    samples_[kind][block.site] += block.weight;
  }
  bool is_much_untyped() const;
  // The blocks of a kind that have a stride are counted apart from the others.
  void describe(Holdings& holdings, std::span<const StrideCount> strides = {}) const;

 private:
  struct Count {
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
    std::uint64_t inferred_bytes = 0;
  };

  std::optional<std::uint32_t> likely_site(BlockKind kind) const;
  std::vector<UntypedCount> count_untyped(std::span<const StrideCount> strides) const;

  const HeapGraph& names_;
  std::vector<Count> counts_;  // By kind.
  std::map<BlockKind, std::map<std::uint32_t, double>> samples_;
};

void Census::count(BlockKind kind, std::uint64_t size, bool is_inferred) {
  if (raw(kind) >= counts_.size()) counts_.resize(raw(kind) + 1);
  ++counts_[raw(kind)].blocks;
  counts_[raw(kind)].bytes += size;
  counts_[raw(kind)].inferred_bytes += is_inferred ? size : 0;
}

bool Census::is_much_untyped() const {
  std::uint64_t all = 0;
  std::uint64_t untyped = 0;
  for (std::uint32_t kind = 0; kind < counts_.size(); ++kind) {
    all += counts_[kind].bytes;
    untyped += names_.facts_of(BlockKind{kind}).name == Name::none ? counts_[kind].bytes : 0;
  }
  return untyped > all / 10;
}

std::optional<std::uint32_t> Census::likely_site(BlockKind kind) const {
  const auto sites = samples_.find(kind);
  if (sites == samples_.end()) return std::nullopt;
  double all = 0;
  for (const auto& [site, weight] : sites->second) all += weight;
  for (const auto& [site, weight] : sites->second) {
    if (weight > all * 2 / 3) return site;
  }
  return std::nullopt;
}

std::vector<UntypedCount> Census::count_untyped(std::span<const StrideCount> strides) const {
  constexpr std::size_t most_untyped = 30;
  std::vector<UntypedCount> rows;
  const auto add = [&](const StrideCount& part) {
    rows.push_back({.size = part.bytes / part.blocks,
                    .text = names_.facts_of(part.kind).is_text,
                    .blocks = part.blocks,
                    .bytes = part.bytes,
                    .site = likely_site(part.kind)});
    if (part.stride > 0) rows.back().stride = part.stride;
  };
  std::vector<Count> left = counts_;
  for (const StrideCount& part : strides) {
    add(part);
    left[raw(part.kind)].blocks -= part.blocks;
    left[raw(part.kind)].bytes -= part.bytes;
  }
  for (std::uint32_t kind = 0; kind < left.size(); ++kind) {
    if (left[kind].blocks > 0 && names_.facts_of(BlockKind{kind}).name == Name::none)
      add({.kind = BlockKind{kind}, .blocks = left[kind].blocks, .bytes = left[kind].bytes});
  }
  std::ranges::stable_sort(rows, std::greater(), &UntypedCount::bytes);
  rows.resize(std::min(rows.size(), most_untyped));
  return rows;
}

void Census::describe(Holdings& holdings, std::span<const StrideCount> strides) const {
  constexpr std::size_t most_types = 200;
  std::map<Name, Count> by_name;
  for (std::uint32_t kind = 0; kind < counts_.size(); ++kind) {
    const Name name = names_.facts_of(BlockKind{kind}).name;
    if (counts_[kind].blocks == 0 || name == Name::none) continue;
    Count& count = by_name[name];
    count.inferred_bytes += counts_[kind].inferred_bytes;
    count.blocks += names_.facts_of(BlockKind{kind}).is_part ? 0 : counts_[kind].blocks;
    count.bytes += counts_[kind].bytes;
    holdings.typed_bytes += counts_[kind].bytes;
  }
  for (const auto& [name, count] : by_name) {
    holdings.types.push_back(
        {names_.text(name), count.blocks, count.bytes, count.inferred_bytes > count.bytes / 50});
  }
  std::ranges::stable_sort(holdings.types, std::greater(), &TypeCount::bytes);
  holdings.types.resize(std::min(holdings.types.size(), most_types));
  holdings.untyped = count_untyped(strides);
}

}  // namespace

void take_type_census(const ProcessImage& image, const BlockIndex& index, const HeapGraph& graph,
                      std::span<const SampledCell> samples, Holdings& holdings) {
  Census census(graph);
  index.for_each([&](Node cell, AddressRange contents) {
    if (is_block(index.state(cell)))
      census.count(graph[cell].kind, contents.size(), graph[cell].is_inferred);
  });
  for (const auto [block, cell] : samples) census.note_sample(graph[cell].kind, *block);
  if (!census.is_much_untyped()) return census.describe(holdings);
  census.describe(holdings, find_strides(image, index, graph));
  holdings.labels = find_labels(image, index, graph);
}

Holdings take_plain_census(const ProcessImage& image, const Heap& heap,
                           const ScanProgress& progress) {
  HeapGraph names((BlockIndex()));
  Census census(names);
  MemoryWindow window(image);
  BlockTypes vtables(image);
  std::map<Address, BlockKind> classes;
  heap.index.for_each([&](Node cell, AddressRange contents) {
    if (cell % (1 << 12) == 0)
      progress("counting blocks", static_cast<double>(cell) / heap.index.size());
    if (!is_block(heap.index.state(cell))) return;
    if (const auto object = heap.python ? (*heap.python)[cell] : PythonObjects::Object())
      return census.count(names.kind({names.name(heap.python->class_of(object).name)}),
                          contents.size());
    const KindFacts facts = describe_untyped(window, image, contents);
    const BlockType& type = vtables.of_first_word(
        Address(window.holds(contents.start, word_size) ? window.word(contents.start) : 0));
    if (type.mangled.empty()) return census.count(names.kind(facts), contents.size());
    const auto [known, is_new] = classes.try_emplace(type.vtable);
    if (is_new) known->second = names.kind({names.name(spell_class(class_name(type.mangled, "")))});
    census.count(known->second, contents.size());
  });
  Holdings holdings;
  census.describe(holdings);
  return holdings;
}

}  // namespace heapspy
