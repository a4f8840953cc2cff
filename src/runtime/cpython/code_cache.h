#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <optional>

#include "base/clock.h"
#include "base/script_frames.h"
#include "python/code.h"
#include "python/frames.h"

namespace heapspy::python {

// Turns the frames of samples into lines. A sample is read a moment after it was taken, by when a
// code object may have died, and another taken its address.
class CodeCache {
 public:
  CodeCache(const Interpreter& interpreter, ScriptFrames& frames)
      : reader_(interpreter), frames_(frames) {}

  // What is known of a frame's code object.
  enum class Age : std::uint8_t { any, alive_now, read_before };

  // An index into ScriptFrames. Empty if there is no room for it.
  std::optional<std::uint32_t> intern(const MemoryReader& memory, const Frame& frame, Age age);
  // Code objects are checked again after this.
  void start_batch() { ++batch_; }

  bool has_read_any() const { return has_read_any_; }
  bool has_seen_jit() const { return has_seen_jit_; }

 private:
  struct Entry {
    std::optional<CodeHead> head;
    std::optional<std::uint32_t> function;
    LineTable lines;
    std::optional<Deadline> doubted_until;
    std::uint64_t batch = 0;
    absl::flat_hash_map<std::uint64_t, std::uint32_t> frames;  // By position.
  };

  void check(const MemoryReader& memory, Address code, Entry& entry);

  CodeReader reader_;
  ScriptFrames& frames_;
  absl::node_hash_map<Address, Entry> entries_;
  std::uint64_t batch_ = 1;
  bool has_read_any_ = false;
  bool has_seen_jit_ = false;
};

}  // namespace heapspy::python
