#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/event.h"
#include "base/script_frames.h"
#include "base/thread_shape.h"
#include "unwind/unwinder.h"

namespace heapspy {

// A sampled call of an allocator, just after it has returned.
struct SampledCall {
  const MemoryReader* memory = nullptr;
  // Its native stack and the runtime's threads: the memory itself while it waits, or else a copy.
  // Null if there is neither.
  const MemoryReader* state = nullptr;
  Registers caller;
  Address function;
  bool can_resize = false;
  // The runtime has yet to hear that the one has become the other.
  Address old_block;
  Address new_block;
};

// What a runtime makes of such a call.
struct RuntimeReading {
  bool is_internal = false;  // Its memory is accounted for in some other way.
  Address collector;         // As in Allocated.
  // A word in the thread's registers or near the top of its stack that tells which line is running.
  Address position;
  std::vector<Address> threads;  // Those whose state it read.
  bool lacks_state = false;      // It needed more than it was given.
};

// A function with a block and its new size among its arguments, which count from 1.
struct RuntimeAllocator {
  std::string name;
  AddressRange code;
  std::uint8_t block_argument = 0;
  std::uint8_t size_argument = 0;
};

// What runtimes work with. All of it outlives them.
struct RuntimeContext {
  CodeMap& code;
  Unwinder& unwinder;
  ScriptFrames& frames;
};

// A language's virtual machine in one module. It adds frames to stacks, and may have an allocator
// and a collector of its own. It only ever reads the target.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Empty if it takes its memory from malloc.
  virtual std::optional<RuntimeAllocator> allocator() const = 0;
  virtual ThreadShape thread_shape() const = 0;
  // `trace` is the call's native stack, and gets the runtime's frames.
  virtual RuntimeReading read(const SampledCall& call, Backtrace& trace) = 0;
  // For work that no thread should wait for. It is called every few milliseconds.
  virtual void catch_up(const MemoryReader& memory, Seconds now, EventSink& events) = 0;
  // Why it has given no frames, if it should have.
  virtual std::optional<std::string> why_unreadable() const = 0;
};

}  // namespace heapspy
