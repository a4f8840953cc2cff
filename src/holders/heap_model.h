#pragma once

#include "holders/guessed_roots.h"
#include "holders/program_files.h"
#include "holders/summary.h"
#include "scan/scan.h"

namespace heapspy {

// All that is worked out about a scanned heap: each block's type, what points to it, which of those
// pointers holds it, and by what path. Each member is made from those before it.
struct HeapModel {
  // Throws ScanAbandoned. `progress` has to outlive it.
  HeapModel(ProcessImage& image, const Heap& its_heap, const ScanRequest& request,
            const ProgramFiles& program, const ScanProgress& progress);

  const Heap& heap;
  ProgramTypes types;
  std::vector<Notice> notices;
  GlobalModules global_modules;
  HeapGraph graph;
  const Ownership ownership;
  const PathTree tree;
  const Summary summary{graph, heap.index, ownership, tree};

 private:
  HeapGraph& fill_graph(ProcessImage& image, const ScanRequest& request,
                        const ProgramFiles& program, const ScanProgress& progress);
};

}  // namespace heapspy
