#pragma once

#include <optional>
#include <vector>

#include "attach/memory_map.h"
#include "base/memory_reader.h"

namespace heapspy {

// An island or a region that some heapspy has mapped into a process, as its header describes it.
struct StubPiece {
  struct Patch {
    Address address;
    Bytes original;

    bool operator==(const Patch&) const = default;
  };

  AddressRange range;
  std::uint64_t inode = 0;
  bool is_region = false;
  std::vector<Patch> patches;
  // The pid, in its own namespace, of the live heapspy that is watching this very process.
  std::optional<int> watcher;
  bool is_inherited_from_live_watch = false;

  // True while the patch's place holds a jump into this piece.
  bool is_applied(const MemoryReader& memory, const Patch& patch) const;
};

// Islands come before regions. A header that does not fit the memory map is ignored.
std::vector<StubPiece> find_stub_pieces(const MemoryReader& memory, const MemoryMap& map);

}  // namespace heapspy
