#include "holders/site_holders.h"

#include <algorithm>

#include "holders/cycles.h"
#include "holders/python_recycling.h"
#include "types/allocation_type.h"

namespace heapspy {
namespace {

// A script may make ever more variables, each of which holds a little. Then it is their owner.
PathTree::Id widen(PathTree::Id holder, const std::map<PathTree::Id, double>& bytes,
                   const PathTree& tree) {
  const PathTree::Id owner = tree[holder].parent;
  double in_owner = 0;
  for (const auto& [other, its] : bytes) in_owner += tree[other].parent == owner ? its : 0;
  constexpr std::uint32_t many = 4;
  const bool is_one_of_many = (tree[holder].step.is_python && bytes.at(holder) < in_owner / many) ||
                              (tree[holder].step.is_hidden && tree[holder].nodes > many);
  return is_one_of_many && owner != PathTree::top ? owner : holder;
}

// It is linked to its like, and its type is only a small header.
bool is_chunk(const HeapModel& model, Node cell, std::uint64_t size) {
  constexpr std::uint64_t many_times = 16;
  const KindFacts& facts = model.graph.kind_of(cell);
  return facts.type != nullptr && !facts.is_storage && size >= many_times * facts.type->size &&
         model.graph[model.ownership.links[cell].holder].is_collection;
}

void note_recycling(const HeapModel& model, std::span<const SampledCell> samples,
                    std::map<std::uint32_t, SiteHolder>& holders) {
  std::map<std::uint32_t, std::map<Recycling, double>> bytes;
  for (const auto [block, cell] : samples) {
    bytes[block->site][find_recycling(*model.heap.python, model.graph, cell, block->size)] +=
        static_cast<double>(block->size) * block->weight;
  }
  for (auto& [site, of] : bytes) {
    SiteHolder& holder = holders[site];
    holder.is_recycled = of[Recycling::object] + of[Recycling::dict_keys] > of[Recycling::none];
    holder.is_dict_keys = holder.is_recycled && of[Recycling::dict_keys] > of[Recycling::object];
  }
}

}  // namespace

std::map<std::uint32_t, SiteHolder> find_site_holders(HeapModel& model, const ScanRequest& request,
                                                      std::span<const SampledCell> samples) {
  const PathTree& tree = model.tree;
  const Summary& summary = model.summary;
  std::map<std::uint32_t, SiteHolder> holders;
  constexpr std::size_t most_searches = 4;
  struct Evidence {
    std::map<PathTree::Id, double> bytes_in;
    std::size_t searches = 0;
    long parts_less_wholes = 0;
    long chunks_less_others = 0;
  };
  std::map<std::uint32_t, Evidence> sites;
  for (const auto [block, cell] : samples) {
    Evidence& evidence = sites[block->site];
    std::vector<std::string>& cycle = holders[block->site].cycle;
    if (tree.branch_of(cell) != absent) {
      evidence.bytes_in[tree.branch_of(cell)] +=
          static_cast<double>(block->size + 1) * block->weight;
      evidence.parts_less_wholes += tree.is_part(cell) ? 1 : -1;
      evidence.chunks_less_others += is_chunk(model, cell, block->size) ? 1 : -1;
    } else if (is_lost(model.heap.index.state(cell)) && cycle.empty() &&
               evidence.searches++ < most_searches) {
      cycle = find_cycle(model.graph, cell);
    }
  }
  for (const auto& [site, evidence] : sites) {
    std::map<PathTree::Id, double> by_holder;
    for (const auto& [branch, bytes] : evidence.bytes_in)
      by_holder[summary.holding_branch(branch)] += bytes;
    const auto most = std::ranges::max_element(evidence.bytes_in, {}, [&](const auto& entry) {
      return std::pair(by_holder[summary.holding_branch(entry.first)], entry.second);
    });
    if (most == evidence.bytes_in.end()) continue;
    SiteHolder holder =
        summary.as_holder(widen(summary.holding_branch(most->first), by_holder, tree), most->first);
    if (holder.is_python && holder.depth > 0 && evidence.parts_less_wholes > 0) ++holder.depth;
    if (evidence.chunks_less_others > 0 && site < request.site_stacks.size())
      holder.pool_calls = count_allocator_calls(model.types, request.site_stacks[site]);
    holder.cycle = std::move(holders[site].cycle);
    holders[site] = std::move(holder);
  }
  if (model.heap.python) note_recycling(model, samples, holders);
  return holders;
}

}  // namespace heapspy
