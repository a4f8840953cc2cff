#include "holders/site_holders.h"

#include <algorithm>

#include "holders/cycles.h"
#include "holders/python_recycling.h"
#include "types/allocation_type.h"

namespace heapspy {
namespace {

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

std::map<std::uint32_t, SiteHolder> find_site_holders(HeapModel& model, Owners& owners,
                                                      const ScanRequest& request,
                                                      std::span<const SampledCell> samples) {
  const PathTree& tree = model.tree;
  constexpr std::size_t most_searches = 4;
  struct Votes {
    Owners::SampledBytes bytes_in;
    std::vector<std::string> cycle;
    std::map<Name, double> bytes_of_type;
    std::size_t searches = 0;
    double held_less_unchecked = 0;
    long parts_less_wholes = 0;
    long chunks_less_others = 0;
  };
  std::map<std::uint32_t, Votes> sites;
  for (const auto [block, cell] : samples) {
    Votes& votes = sites[block->site];
    const double bytes = static_cast<double>(nominal_size(block->size)) * block->weight;
    // A container's own storage goes by the container's name, which is not what is in it.
    const KindFacts& kind = model.graph.kind_of(cell);
    votes.bytes_of_type[kind.is_storage || kind.is_part ? Name::none : kind.name] += bytes;
    if (tree.branch_of(cell) != absent) {
      votes.bytes_in[tree.branch_of(cell)] += bytes;
      votes.held_less_unchecked += bytes;
      votes.parts_less_wholes += tree.is_part(cell) ? 1 : -1;
      votes.chunks_less_others += is_chunk(model, cell, block->size) ? 1 : -1;
    } else if (model.heap.index.state(cell) == CellState::unchecked) {
      votes.held_less_unchecked -= bytes;
    } else if (is_lost(model.heap.index.state(cell)) && votes.cycle.empty() &&
               votes.searches++ < most_searches) {
      votes.cycle = find_cycle(model.graph, cell);
    }
  }
  std::map<std::uint32_t, Owners::SampledBytes> held;
  for (const auto& [site, votes] : sites) {
    if (votes.held_less_unchecked > 0) held[site] = votes.bytes_in;
  }
  std::map<std::uint32_t, SiteHolder> holders = owners.choose(held);
  for (const auto& [site, votes] : sites) {
    SiteHolder& holder = holders[site];
    if (holder.is_python && holder.depth > 0 && votes.parts_less_wholes > 0) ++holder.depth;
    if (votes.chunks_less_others > 0 && site < request.site_stacks.size())
      holder.pool_calls = count_allocator_calls(model.types, request.site_stacks[site]);
    holder.cycle = votes.cycle;
    const auto type = std::ranges::max_element(votes.bytes_of_type, {},
                                               [](const auto& entry) { return entry.second; });
    holder.block_type = model.graph.text(type->first);
  }
  if (model.heap.python) note_recycling(model, samples, holders);
  return holders;
}

}  // namespace heapspy
