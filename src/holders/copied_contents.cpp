#include "holders/copied_contents.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

namespace heapspy {
namespace {

void count_in(TypeCount& count, std::uint64_t blocks, std::uint64_t bytes) {
  count.blocks += blocks;
  count.bytes += bytes;
}

template <typename Key, typename NameOf>
std::vector<TypeCount> largest_by_name(const std::map<Key, TypeCount>& counts,
                                       const NameOf& name_of) {
  constexpr std::size_t most = 10;
  std::map<std::string, TypeCount> by_name;
  for (const auto& [key, count] : counts)
    count_in(by_name[name_of(key)], count.blocks, count.bytes);
  std::vector<TypeCount> largest;
  for (const auto& [name, count] : by_name) {
    if (!name.empty()) largest.push_back({name, count.blocks, count.bytes});
  }
  std::ranges::stable_sort(largest, std::greater(), &TypeCount::bytes);
  largest.resize(std::min(largest.size(), most));
  return largest;
}

// A full collection writes to the header of every object that the collector tracks, and to no
// other. So it is the cause only if hardly any of those are left on shared pages, and it is not the
// whole cause if pages have been copied that have only other objects, such as numbers and strings.
void find_python_causes(const HeapModel& model, const RangeSet& copied, CopiedContents& contents) {
  absl::flat_hash_map<Address, bool> has_tracked;  // By copied page, of those with objects.
  std::uint64_t tracked_and_copied = 0;
  std::uint64_t tracked_and_shared = 0;
  model.heap.index.for_each([&](Node cell, AddressRange block) {
    const PythonObjects::Object object = (*model.heap.python)[cell];
    if (!object || !is_block(model.heap.index.state(cell))) return;
    if (copied.contains(block.start)) {
      has_tracked[block.start.align_down(page_size)] |= object.is_tracked;
      tracked_and_copied += object.is_tracked ? 1 : 0;
    } else if (object.is_tracked && model.heap.sharing.pages.contains(block.start)) {
      ++tracked_and_shared;
    }
  });
  // Otherwise the writes are to native memory, such as an array's.
  if (has_tracked.size() * page_size < copied.bytes_in(everywhere) / 4) return;
  const auto without = std::ranges::count_if(has_tracked, [](auto page) { return !page.second; });
  contents.by_collector = tracked_and_shared < tracked_and_copied / 10;
  contents.by_reference_counts = !contents.by_collector || without > std::ssize(has_tracked) / 10;
}

}  // namespace

CopiedContents find_copied_contents(const HeapModel& model, const Owners& owners,
                                    const RangeSet& copied) {
  std::map<PathTree::Id, TypeCount> branches;
  std::map<Name, TypeCount> types;
  model.heap.index.for_each([&](Node cell, AddressRange block) {
    const std::uint64_t bytes = copied.bytes_in(block);
    if (bytes == 0 || !is_block(model.heap.index.state(cell))) return;
    const KindFacts& kind = model.graph.kind_of(cell);
    count_in(types[kind.name], kind.is_part ? 0 : 1, bytes);
    if (model.tree.branch_of(cell) != absent)
      count_in(branches[model.tree.branch_of(cell)], 1, bytes);
  });
  CopiedContents contents{
      largest_by_name(branches, [&](PathTree::Id branch) { return owners.describe(branch).path; }),
      largest_by_name(types, [&](Name name) { return model.graph.text(name); })};
  if (model.heap.python) find_python_causes(model, copied, contents);
  return contents;
}

}  // namespace heapspy
