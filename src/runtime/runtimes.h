#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/notice.h"
#include "runtime/runtime.h"

namespace heapspy {

// The runtimes in a process, as one.
class Runtimes {
 public:
  // Without `wants_lua`, a Lua VM is only noticed.
  Runtimes(const RuntimeContext& context, bool wants_lua)
      : context_(context), wants_lua_(wants_lua) {}

  // For each module, once. Returns the allocator that is to be hooked, if it brings one.
  std::optional<RuntimeAllocator> examine(const Module& module);

  // Covers the code of them all. Empty if there is none.
  AddressRange code() const { return code_; }
  // That of the first.
  ThreadShape thread_shape() const;
  bool is_empty() const { return code_.size() == 0; }

  RuntimeReading read(const SampledCall& call, Backtrace& trace);
  void catch_up(const MemoryReader& memory, Seconds now, EventSink& events);
  // In sentences.
  std::vector<Notice> blind_spots() const;

 private:
  struct Found {
    std::string name;
    const Module* module;
    std::unique_ptr<Runtime> runtime;  // Null if it is not wanted, or not known.
  };

  bool is_usable(const Found& found);

  RuntimeContext context_;
  bool wants_lua_;
  std::vector<Found> found_;
  AddressRange code_;
};

}  // namespace heapspy
