#pragma once

#include <optional>

#include "base/frame_state.h"
#include "base/memory_reader.h"
#include "symbols/dwarf_entry.h"

namespace heapspy {

// Where a variable is, from its DWARF expression. libdw decodes those, but does not run them.

enum class Storage : std::uint8_t { automatic, global, thread_local_data };
Storage storage_of(Dwarf_Die variable);

struct LocationContext {
  const MemoryReader& memory;
  std::uint64_t bias = 0;
  Address thread_data;  // The module's part of the thread's.
  FrameState frame;
  Address frame_end;  // The canonical frame address.
  std::optional<Dwarf_Die> function;
};

// An optimiser may keep a value in registers, or in pieces. Those that are gone read as zeros.
struct Location {
  Address address;  // Null unless all of it lies in one place in memory.
  Bytes value;
};

std::optional<Location> locate(Dwarf_Die variable, const LocationContext& context);

}  // namespace heapspy
