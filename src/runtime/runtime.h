#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/event.h"
#include "base/notice.h"
#include "base/script_frames.h"
#include "base/thread_shape.h"
#include "unwind/unwinder.h"

namespace heapspy {

// Knows which of a runtime's code objects have been read, and not freed since.
class CodeLog {
 public:
  virtual ~CodeLog() = default;
  // True if the code is unread. The caller then has to read it before its thread goes on.
  virtual bool take_if_unread(Address code) = 0;
};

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
  std::uint64_t size = 0;
  bool is_mapping = false;
  Address thread_pointer;
  Address copied_thread;  // The first of the runtime's threads in a copy.
  // Null unless threads wait in new code, so that a copy has only code that has been read already.
  CodeLog* code_log = nullptr;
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

// Loads that lead to the running call of a script, on a thread that is in the runtime's allocator.
struct CallPath {
  bool is_thread_local = false;      // The first is relative to the thread pointer.
  std::vector<std::uint64_t> loads;  // The others are relative to the last result. Any may be null.
  std::vector<std::uint8_t> position_fields;  // Together they tell the call's lines apart.
  std::uint8_t caller_field = 0;  // Its caller's line counts too, since helpers are shared.
};

// Objects that are reused without a call of the allocator.
struct RecycledType {
  Address type;
  std::uint32_t header = 0;  // How far before the object its block starts.
  std::uint32_t size = 0;
  bool has_items = false;  // Each adds a word.
};

// A function that is hooked by changing the pointer through which it is called.
struct PointerSwap {
  Address slot;
  Address outer_slot;  // The pointer to a wrapper that calls through `slot`, or else the same.
  Address original;
  // It takes larger blocks from malloc.
  std::uint32_t largest_own_block = 0;
  CallPath running_call;
  bool precedes_birth = false;  // Its blocks are for objects, whose births are hooked.
  // If there are any, the slot is vacant, and is for a function that is told of each object's birth
  // and death. A birth with no new block counts as a resize.
  std::vector<RecycledType> recycled;
};

// A function that allocates, frees or does both. Its arguments count from 1.
struct RuntimeAllocator {
  std::string name;
  AddressRange code;  // With a swap, that of the function by which it is known.
  std::uint8_t block_argument = 0;
  std::uint8_t size_argument = 0;
  std::uint8_t count_argument = 0;
  std::optional<PointerSwap> swap;
};

// What runtimes work with. All of it outlives them.
struct RuntimeContext {
  CodeMap& code;
  Unwinder& unwinder;
  ScriptFrames& frames;
  bool shows_contents = false;  // Frames may then have names that are data.
};

// A language's virtual machine in one module. It adds frames to stacks, and may have an allocator
// and a collector of its own. It only ever reads the target.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // None if it takes its memory from malloc, or has not started yet.
  virtual std::vector<RuntimeAllocator> allocators(const MemoryReader& memory) = 0;
  // From now on they are hooked, or are known not to be.
  virtual void settle_allocators(const std::optional<std::string>& /*why_not_hooked*/) {}
  virtual bool frees_by_resizing() const = 0;
  virtual ThreadShape thread_shape() const = 0;
  // `trace` is the call's native stack, and gets the runtime's frames.
  virtual RuntimeReading read(const SampledCall& call, Backtrace& trace) = 0;
  // For work that no thread should wait for. It is called every few milliseconds.
  virtual void catch_up(const MemoryReader& memory, Seconds now, EventSink& events) = 0;
  // `subject` names it.
  virtual std::vector<Notice> blind_spots(const std::string& subject) const = 0;
};

}  // namespace heapspy
