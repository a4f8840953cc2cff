#pragma once

#include <optional>
#include <vector>

#include "base/memory_reader.h"
#include "python/interpreter.h"

namespace heapspy::python {

// Offsets into _PyRuntime, an interpreter's state, a thread's state and a frame.
struct FrameLayout {
  static constexpr std::uint8_t none = 0xff;
  static constexpr std::uint8_t next_thread = 8;
  static constexpr std::uint8_t threads_interpreter = 16;

  std::uint16_t finalising_thread, first_interpreter, next_interpreter, first_thread;
  std::uint8_t thread_id;  // As from pthread_self: on x86-64, the thread pointer.
  // Until 3.12, each call of the evaluation loop has a record on the native stack. In 3.11 and 3.12
  // that has the top frame, and otherwise the thread has.
  std::uint8_t loop_record, previous_record;
  bool is_top_frame_in_record;
  std::uint8_t top_frame;
  std::uint8_t previous, code, globals, position;
  std::uint16_t variables;
  // A frame is the first that its loop ran if this byte is at least `entry_value`. From 3.12 such a
  // frame is a placeholder on the native stack. In 3.10 every frame has a loop of its own.
  std::uint8_t entry_mark, entry_value;
  bool is_entry_placeholder;
  std::uint8_t size;  // As far as these fields go, but for the variables.
};

// For a known version.
const FrameLayout& frame_layout(int minor);

struct Thread {
  Address state;
  Address interpreter;
  Address id;
};

// Of every interpreter in the process. Empty until Python has started, or if the layout is wrong.
std::vector<Thread> list_threads(const Interpreter& interpreter, const MemoryReader& memory);

// Whether it has begun to shut down. No other thread runs Python code from then on.
bool is_finalising(const Interpreter& interpreter, const MemoryReader& memory);
// Whether it has been finalised, or has yet to start. Its modules are gone then.
bool has_ended(const Interpreter& interpreter, const MemoryReader& memory);

struct Frame {
  Address address;
  Address code;
  Address globals;
  Address variables;  // From 3.14, the two lowest bits of each are flags.
  std::uint64_t position = 0;
  // Somewhere in the native frame of the loop that runs it. Null if the stack ends before that.
  Address loop;
};

struct FrameChain {
  std::vector<Frame> frames;  // The innermost first.
  bool is_complete = false;
};

FrameChain read_frames(int minor, const MemoryReader& memory, Address thread, std::size_t most);

}  // namespace heapspy::python
