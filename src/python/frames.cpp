#include "python/frames.h"

#include <array>
#include <cstring>

namespace heapspy::python {

const FrameLayout& frame_layout(int minor) {
  constexpr std::uint8_t none = FrameLayout::none;
  static constexpr std::array<FrameLayout, newest_minor - oldest_minor + 1> layouts = {{
      {16, 32, 0, 8, 176, 48, 8, false, 24, 24, 32, 48, 96, 352, 0, 0, false, 104},
      {24, 40, 0, 16, 152, 56, 16, true, 8, 48, 32, 8, 56, 72, 68, 1, false, 72},
      {24, 40, 0, 72, 136, 56, none, true, 0, 8, 0, 24, 56, 72, 70, 3, true, 72},
      {608, 632, 7264, 7344, 152, none, none, false, 72, 8, 0, 24, 56, 72, 70, 3, true, 72},
      {784, 808, 7272, 7344, 152, none, none, false, 72, 8, 0, 24, 56, 80, 74, 3, true, 80},
      {912, 936, 7264, 7336, 176, none, none, false, 72, 8, 0, 24, 56, 80, 74, 3, true, 80},
  }};
  return layouts.at(minor - oldest_minor);
}

std::vector<Thread> list_threads(const Interpreter& interpreter, const MemoryReader& memory) {
  const FrameLayout& layout = frame_layout(interpreter.minor);
  std::vector<Thread> threads;
  std::size_t steps_left = 100'000;
  for (Address state =
           memory.read_pointer(interpreter.address_of("_PyRuntime") + layout.first_interpreter);
       state && steps_left > 0; state = memory.read_pointer(state + layout.next_interpreter)) {
    Address thread = memory.read_pointer(state + layout.first_thread);
    while (--steps_left > 0 && thread &&
           memory.read_pointer(thread + FrameLayout::threads_interpreter) == state) {
      threads.push_back({thread, state, memory.read_pointer(thread + layout.thread_id)});
      thread = memory.read_pointer(thread + FrameLayout::next_thread);
    }
  }
  return threads;
}

bool is_finalising(const Interpreter& interpreter, const MemoryReader& memory) {
  return !interpreter.why_unknown &&
         memory.read_pointer(interpreter.address_of("_PyRuntime") +
                             frame_layout(interpreter.minor).finalising_thread);
}

bool has_ended(const Interpreter& interpreter, const MemoryReader& memory) {
  return !interpreter.why_unknown &&
         !memory.read_pointer(interpreter.address_of("_PyRuntime") +
                              frame_layout(interpreter.minor).first_interpreter);
}

FrameChain read_frames(int minor, const MemoryReader& memory, Address thread, std::size_t most) {
  const FrameLayout& layout = frame_layout(minor);
  Address record = layout.loop_record != FrameLayout::none
                       ? memory.read_pointer(thread + layout.loop_record)
                       : Address();
  const auto top =
      memory.read<Address>((layout.is_top_frame_in_record ? record : thread) + layout.top_frame);
  if (!top) return {};

  FrameChain chain;
  std::size_t placed = 0;
  std::array<std::byte, 104> bytes{};
  const auto word = [&](std::uint8_t offset) {
    std::uint64_t value = 0;
    std::memcpy(&value, &bytes.at(offset), sizeof value);
    return value;
  };
  for (Address at = *top; at; at = Address(word(layout.previous))) {
    if (most-- == 0 || memory.read_some(at, std::span(bytes).first(layout.size)) != layout.size)
      return chain;
    const bool is_entry =
        static_cast<std::uint8_t>(bytes.at(layout.entry_mark)) >= layout.entry_value;
    if (!is_entry || !layout.is_entry_placeholder) {
      chain.frames.push_back({.address = at,
                              .code = Address(word(layout.code)).align_down(4),
                              .globals = Address(word(layout.globals)),
                              .variables = at + layout.variables,
                              .position = word(layout.position)});
    }
    if (!is_entry) continue;
    for (; placed < chain.frames.size(); ++placed)
      chain.frames[placed].loop = layout.is_entry_placeholder ? at : record;
    if (!layout.is_entry_placeholder) record = memory.read_pointer(record + layout.previous_record);
  }
  chain.is_complete = true;
  return chain;
}

}  // namespace heapspy::python
