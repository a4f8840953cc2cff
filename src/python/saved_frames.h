#pragma once

#include <optional>

#include "base/memory_reader.h"
#include "python/object_layout.h"

namespace heapspy::python {

// A frame that no thread is running: a generator's, or one that a traceback has kept.
struct SavedFrame {
  Address code;
  Address slots;  // Its variables, and then its stack of values.
  std::uint64_t slot_count = 0;
  bool will_resume = false;
};

// Each is empty if the frame is running, has been cleared, or lies outside the object.
std::optional<SavedFrame> frame_in_generator(const MemoryReader& memory, const ObjectLayout& layout,
                                             AddressRange object);
std::optional<SavedFrame> frame_in_frame_object(const MemoryReader& memory,
                                                const ObjectLayout& layout, AddressRange object);

// The object in one of a frame's slots. Null if it has a small number, as it may from 3.14.
constexpr Address object_in_slot(Address slot) {
  return slot.value() % 4 == 3 ? Address() : slot.align_down(4);
}

}  // namespace heapspy::python
