#include "python/saved_frames.h"

#include "python/frames.h"

namespace heapspy::python {
namespace {

std::optional<SavedFrame> frame_up_to(Address top, const MemoryReader& memory,
                                      const ObjectLayout& layout, Address frame,
                                      AddressRange object) {
  const FrameLayout& fields = frame_layout(layout.minor_version);
  const Address slots = frame + fields.variables;
  if (!object.contains(frame) || top < slots || top > object.end) return std::nullopt;
  return SavedFrame{object_in_slot(memory.read_pointer(frame + fields.code)), slots,
                    (top - slots) / word_size};
}

std::optional<SavedFrame> read_saved_frame(const MemoryReader& memory, const ObjectLayout& layout,
                                           Address frame, AddressRange object) {
  constexpr std::uint64_t stack_top = 64;
  const Address top = layout.has_stack_pointer
                          ? memory.read_pointer(frame + stack_top)
                          : frame + frame_layout(layout.minor_version).variables +
                                memory.read<std::uint32_t>(frame + stack_top).value_or(0) *
                                    std::uint64_t{word_size};
  return frame_up_to(top, memory, layout, frame, object);
}

// In 3.10 a frame is an object.
std::optional<SavedFrame> read_old_frame(const MemoryReader& memory, const ObjectLayout& layout,
                                         AddressRange object) {
  constexpr std::uint64_t stack = 64;
  constexpr std::uint64_t stack_depth = 80;
  constexpr std::uint64_t state_field = 108;
  const std::int8_t executing = layout.executing;
  const std::int8_t state =
      memory.read<std::int8_t>(object.start + state_field).value_or(executing);
  const std::uint64_t depth =
      state < executing ? memory.read<std::uint32_t>(object.start + stack_depth).value_or(0) : 0;
  auto frame = frame_up_to(memory.read_pointer(object.start + stack) + depth * word_size, memory,
                           layout, object.start, object);
  if (!frame || state == executing) return std::nullopt;
  frame->will_resume = state < executing;
  return frame;
}

}  // namespace

std::optional<SavedFrame> frame_in_generator(const MemoryReader& memory, const ObjectLayout& layout,
                                             AddressRange object) {
  if (layout.generator_frame == 0 ||
      memory.read<std::int8_t>(object.start + layout.generator_state).value_or(layout.executing) >=
          layout.executing)
    return std::nullopt;
  auto frame = read_saved_frame(memory, layout, object.start + layout.generator_frame, object);
  if (frame) frame->will_resume = true;
  return frame;
}

std::optional<SavedFrame> frame_in_frame_object(const MemoryReader& memory,
                                                const ObjectLayout& layout, AddressRange object) {
  constexpr std::uint64_t its_frame = 24;
  if (layout.generator_frame == 0) return read_old_frame(memory, layout, object);
  return read_saved_frame(memory, layout, memory.read_pointer(object.start + its_frame), object);
}

}  // namespace heapspy::python
