#pragma once

#include <optional>
#include <vector>

#include "scan/heaps/slabs/survey.h"

namespace heapspy {

// What gperftools' tcmalloc keeps among its globals for each size class. Class 0 is for none.
struct TcmallocClasses {
  AddressRange module;  // Those globals.
  std::vector<std::uint32_t> sizes;
  Address central_lists;  // Null if they were not found.

  // A few of the spans that the lists have.
  std::vector<Address> some_spans(const MemoryReader& memory) const;
};

// Empty if the process has no table of sizes like tcmalloc's.
std::optional<TcmallocClasses> find_tcmalloc_classes(const ProcessImage& image);

// Adds the free blocks that are between the spans and the threads, and those that threads have.
void add_tcmalloc_caches(SlabSurvey& survey, const TcmallocClasses& classes);

}  // namespace heapspy
