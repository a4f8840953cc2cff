#pragma once

#include "holders/graph.h"
#include "holders/guessed_roots.h"
#include "scan/heap.h"
#include "scan/memory_window.h"
#include "types/program_types.h"

namespace heapspy {

// What can be said where types give out.

// By its size, and by whether it starts with text.
KindFacts describe_untyped(MemoryWindow& window, const ProcessImage& image, AddressRange contents);

// The modules whose globals point to blocks.
std::vector<const Module*> find_holding_modules(const ProcessImage& image, const Heap& heap,
                                                const ProgramTypes& types);

// Gives each block without a type its kind. Then adds an edge for whatever may be a pointer, but
// not to blocks that have an owner: a stale one would otherwise share what it does not own.
void add_guesses(const ProcessImage& image, const Heap& heap, GuessedRoots& roots, HeapGraph& graph,
                 const ScanProgress& progress);

}  // namespace heapspy
