#include "holders/samples.h"

#include <algorithm>

namespace heapspy {

// Another block may have the address of one that has been freed. But a growing container's table
// is soon replaced, and its line is the best there is.
std::vector<SampledCell> find_samples(const ProcessImage& image, const Heap& heap,
                                      const ScanRequest& request, const HeapGraph& graph) {
  constexpr std::uint64_t large_table = 4096;
  const std::vector<Address> freed =
      image.is_running ? request.freed_since() : std::vector<Address>();
  std::vector<SampledCell> samples;
  for (const TrackedBlock& block : request.tracked) {
    const auto place = heap.index.find(block.address);
    if (!place || !is_block(heap.index.state(place->cell)) ||
        (heap.python && (*heap.python)[place->cell].is_spare) ||
        request.is_slot(block, heap.index.contents(place->cell).size()))
      continue;
    if (!std::ranges::binary_search(freed, block.address) ||
        (block.size >= large_table && graph.facts_of(graph[place->cell].kind).is_part))
      samples.push_back({&block, place->cell});
  }
  return samples;
}

}  // namespace heapspy
