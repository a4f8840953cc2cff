#pragma once

#include <span>
#include <vector>

#include "attach/pause.h"
#include "base/range_set.h"
#include "python/interpreter.h"
#include "symbols/module.h"

namespace heapspy {

// What a scan needs to know of a process's modules, whether it is live or in a core.

// The code in which an allocator changes its heap. Nowhere, if its functions have no symbols.
BadPlace find_heap_code(std::span<const Module* const> modules);

// CPython, if the program is that or has its library.
std::optional<python::Interpreter> find_python(std::span<const Module* const> modules);

// The writable segments.
class Globals {
 public:
  explicit Globals(std::span<const Module* const> modules);

  const RangeSet& all() const { return all_; }
  // The parts that come from their files, and have been written to.
  RangeSet initialised(const RangeSet& occupied) const;
  // Numbers and text that the process has not changed, and that happen to be addresses in a low
  // heap.
  RangeSet constants(const MemoryReader& memory, const RangeSet& occupied) const;

 private:
  struct FilePages {
    Address start;
    std::shared_ptr<ElfImage> file;
    ByteView bytes;
  };

  std::vector<FilePages> pages_;
  RangeSet all_;
  std::vector<AddressRange> from_files_;
};

}  // namespace heapspy
