// Prints what heapspy takes each block of a core for, for scripts/holder-accuracy: its address, its
// size, 1 if its type is inferred, and its type, with tabs between them.

#include <fmt/format.h>

#include <cstdio>
#include <exception>

#include "holders/heap_model.h"
#include "snapshot/core_image.h"

namespace heapspy {
namespace {

void print_blocks(const std::string& path) {
  const ScanProgress progress = [](const char* /*stage*/, double /*share*/) {};
  DebugFiles debug_files;
  CoreFile core(path, progress);
  CoreModules modules(core, debug_files, std::nullopt, progress);
  CoreImage image(core, modules, progress);
  const ScanRequest request;
  const Heap heap = scan_heap(image, request, progress).heap;
  const HeapModel model(image, heap, request,
                        {core.notes().pid, modules.loaded(), modules, debug_files}, progress);
  heap.index.for_each([&](Node cell, AddressRange contents) {
    if (!is_block(heap.index.state(cell))) return;
    const HeapGraph::Facts& facts = model.graph[cell];
    fmt::print("{}\t{}\t{}\t{}\n", contents.start.value(), contents.size(),
               facts.is_inferred ? 1 : 0, model.graph.text(model.graph.facts_of(facts.kind).name));
  });
}

}  // namespace
}  // namespace heapspy

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: block_types CORE");
  heapspy::print_blocks(arguments[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
