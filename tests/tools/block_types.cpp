// Prints what heapspy takes each block of a core for, for scripts/holder-accuracy: its address, its
// size, 1 if its type is inferred, and its type, with tabs between them.
//
// With --stacks it reads a stack's return addresses from each line of its input instead, and prints
// the size and the name of each type that the stack's code takes a new block for.

#include <fmt/format.h>

#include <exception>
#include <iostream>
#include <sstream>

#include "holders/heap_model.h"
#include "snapshot/core_image.h"
#include "types/allocation_type.h"

namespace heapspy {
namespace {

void print_allocation_types(const CoreModules& modules, DebugFiles& debug_files) {
  ProgramTypes types(modules.loaded(), debug_files, {}, [](double /*share*/) {});
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    std::vector<Address> stack;
    for (std::uint64_t address = 0; words >> address;) stack.emplace_back(address);
    for (const Type* const each : find_allocation_types(types, stack))
      fmt::print("{} {}\t", each->size, each->name);
    fmt::print("\n");
  }
}

void print_types(const std::string& path, bool is_for_stacks) {
  const ScanProgress progress = [](const char* /*stage*/, double /*share*/) {};
  DebugFiles debug_files;
  CoreFile core(path, progress);
  CoreModules modules(core, debug_files, std::nullopt, progress);
  if (is_for_stacks) return print_allocation_types(modules, debug_files);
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
  const bool is_for_stacks = count == 3 && std::string_view(arguments[2]) == "--stacks";
  if (count != 2 && !is_for_stacks)
    throw std::invalid_argument("usage: block_types CORE [--stacks]");
  heapspy::print_types(arguments[1], is_for_stacks);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
