#pragma once

#include <map>

#include "base/holdings.h"
#include "holders/graph.h"
#include "scan/heap.h"

namespace heapspy {

// Counts blocks by type and, where they have none, by size and by whether they are text.
class Census {
 public:
  explicit Census(const HeapGraph& names) : names_(names) {}

  void count(BlockKind kind, std::uint64_t size);
  // A sampled block says where others like it may have been made.
  void note_sample(BlockKind kind, const TrackedBlock& block) {
    samples_[kind][block.site] += block.weight;
  }
  void describe(Holdings& holdings) const;

 private:
  const HeapGraph& names_;
  std::vector<TypeCount> counts_;  // By kind.
  std::map<BlockKind, std::map<std::uint32_t, double>> samples_;
};

}  // namespace heapspy
