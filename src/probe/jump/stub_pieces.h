#pragma once

#include <optional>
#include <vector>

#include "attach/memory_map.h"
#include "base/memory_reader.h"
#include "probe/stub/swaps.h"

namespace heapspy {

// An island or a region that some heapspy has mapped into a process, as its header describes it.
struct StubPiece {
  struct Patch {
    Address address;
    Bytes original;

    bool operator==(const Patch&) const = default;
  };

  // An unknown piece is a mapping of the memory file that no valid header describes.
  enum class Kind : std::uint8_t { island, region, unknown };

  AddressRange range;
  std::uint64_t inode = 0;
  Kind kind = Kind::unknown;
  std::vector<Patch> patches;
  std::optional<stub::Swaps> swaps;
  // The pid, in its own namespace, of the live heapspy that is watching this very process.
  std::optional<int> watcher;
  bool is_inherited_from_live_watch = false;

  bool is_region() const { return kind == Kind::region; }
  // True while the patch's place holds a jump into this piece.
  bool is_applied(const MemoryReader& memory, const Patch& patch) const;
};

// Islands come before regions. Together they cover every mapping of the memory file.
std::vector<StubPiece> find_stub_pieces(const MemoryReader& memory, const MemoryMap& map);

}  // namespace heapspy
