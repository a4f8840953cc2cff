#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/address.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/process_figures.h"

namespace heapspy {

// What the target was seen to do. Events about one address come in the order that they happened.

// The position of a hooked function in its probe's list.
enum class FunctionId : std::uint8_t {};

// The call that gives a block back.
struct FreeingCall {
  FunctionId function{};
  std::optional<StackId> stack;  // Only if it was asked for, and the program itself made the call.
};

// A sampled block, which stands for 1 / probability blocks like it.
struct Allocated {
  Address address;
  std::uint64_t size = 0;
  double probability = 1;
  StackId stack{};
  bool is_mapping = false;  // It then takes up whole pages.
  FunctionId function{};
  Address collector;  // Stands for the garbage collector that will free it, if one will.
};

// What is left of this collector's blocks from before `horizon` has survived a collection.
struct Collected {
  Address collector;
  Seconds horizon{};
};

// Sampled as its block would have been.
struct AllocationFailed {
  std::uint64_t size = 0;
  double probability = 1;
  FunctionId function{};
};

struct Freed {
  Address address;
  std::uint64_t length = 0;  // Of a range that is unmapped. 0 for a heap block.
  FreeingCall call;
};

// realloc gives up the old address somewhere inside the call, and another thread may get it
// before the call returns. So the block is set aside at the start, and settled at the end.
// The new block comes in between, so that a growing buffer never seems to fall to nothing.
struct ResizeBegan {
  Address address;
  std::uint64_t thread = 0;  // Tells threads apart; means nothing else.
  std::uint64_t length = 0;  // As in Freed.
  FreeingCall call;
};

struct ResizeEnded {
  Address address;
  std::uint64_t thread = 0;
  bool released = true;  // False if the call failed, and the old block lives on.
};

// Frees were missed. Of the blocks reported so far, only these are known to be live.
struct FreesMissed {
  std::vector<Address> survivors;  // Sorted.
};

struct ReferenceChanged {
  enum class Kind : std::uint8_t { get, put, birth, death };

  Address object;
  Kind kind = Kind::get;
  StackId stack{};
  double probability = 1;    // Of a birth being seen.
  bool needs_birth = false;  // Without one, the object has an earlier history that was not seen.
  // A GObject's own count after the change, and its class.
  std::optional<std::uint32_t> count;
  Address type;
};

// The gets and puts of these objects are no longer all reported.
struct ObjectsAbandoned {
  std::vector<Address> objects;  // Sorted.
};

// To bound the ledger, some live samples are dropped, and others stand for more blocks.
struct Thinned {
  struct Change {
    Address address;
    double weight = 0;  // 0 if it is dropped.
  };
  std::vector<Change> changes;
};

// The size of the whole process has changed.
struct SizeChanged {
  MemoryUsage usage;
};

using Event =
    std::variant<Allocated, AllocationFailed, Freed, ResizeBegan, ResizeEnded, FreesMissed,
                 ReferenceChanged, Collected, ObjectsAbandoned, Thinned, SizeChanged>;

class EventSink {
 public:
  virtual ~EventSink() = default;
  // `time` counts from the start of the watch.
  virtual void accept(Seconds time, const Event& event) = 0;
  // A hint that an event about this block comes soon, so that its record can be loaded meanwhile.
  virtual void expect(Address /*block*/) const {}
};

}  // namespace heapspy
