#include "holders/census.h"

#include <algorithm>

namespace heapspy {

void Census::count(BlockKind kind, std::uint64_t size) {
  if (raw(kind) >= counts_.size()) counts_.resize(raw(kind) + 1);
  ++counts_[raw(kind)].blocks;
  counts_[raw(kind)].bytes += size;
}

void Census::describe(Holdings& holdings) const {
  constexpr std::size_t most_types = 200;
  constexpr std::size_t most_untyped = 30;
  std::map<Name, TypeCount> by_name;
  std::multimap<std::uint64_t, BlockKind, std::greater<>> untyped;
  for (std::uint32_t kind = 0; kind < counts_.size(); ++kind) {
    const Name name = names_.facts_of(BlockKind{kind}).name;
    if (counts_[kind].blocks == 0) continue;
    if (name == Name::none) {
      untyped.emplace(counts_[kind].bytes, BlockKind{kind});
      continue;
    }
    TypeCount& count = by_name.try_emplace(name, TypeCount{names_.text(name)}).first->second;
    count.blocks += names_.facts_of(BlockKind{kind}).is_part ? 0 : counts_[kind].blocks;
    count.bytes += counts_[kind].bytes;
    holdings.typed_bytes += counts_[kind].bytes;
  }
  for (auto& [name, count] : by_name) holdings.types.push_back(std::move(count));
  std::ranges::stable_sort(holdings.types, std::greater(), &TypeCount::bytes);
  holdings.types.resize(std::min(holdings.types.size(), most_types));

  for (const auto& [bytes, kind] : untyped) {
    if (holdings.untyped.size() == most_untyped) break;
    const std::uint64_t blocks = counts_[raw(kind)].blocks;
    holdings.untyped.push_back({bytes / blocks, names_.facts_of(kind).is_text, blocks, bytes});
    std::optional<std::uint32_t>& likely = holdings.untyped.back().site;
    const auto sites = samples_.find(kind);
    if (sites == samples_.end()) continue;
    double all = 0;
    for (const auto& [site, weight] : sites->second) all += weight;
    for (const auto& [site, weight] : sites->second) {
      if (weight > all * 2 / 3) likely = site;
    }
  }
}

}  // namespace heapspy
