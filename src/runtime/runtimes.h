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
  struct Wanted {
    bool lua = false;  // Without this, a Lua VM is only noticed.
    bool python = false;
  };
  struct Allocators {
    const Module* module = nullptr;
    std::vector<RuntimeAllocator> functions;
  };

  Runtimes(const RuntimeContext& context, Wanted wanted) : context_(context), wanted_(wanted) {}

  // For each module, once. Returns the functions whose code is to be patched.
  std::vector<RuntimeAllocator> examine(const Module& module, const Module* program,
                                        const MemoryReader& memory);
  // Pointers can be swapped only once the runtime has set them. It offers them until they are
  // settled.
  std::optional<Allocators> swaps_on_offer(const MemoryReader& memory);
  void settle_swaps(const std::optional<std::string>& why_not_made);

  // Covers the code of them all. Empty if there is none.
  AddressRange code() const { return code_; }
  // The one whose threads the stub copies. For another's, a thread waits. Null if there is none.
  const Runtime* foremost() const;
  bool is_empty() const { return code_.size() == 0; }

  RuntimeReading read(const SampledCall& call, Backtrace& trace);
  void catch_up(const MemoryReader& memory, Seconds now, EventSink& events);
  std::vector<Notice> blind_spots() const;

 private:
  struct Found {
    std::string name;
    const Module* module;
    std::unique_ptr<Runtime> runtime;  // Null if it is not wanted, or not known.
    std::optional<Notice> refusal;     // Which of those. It has no subject yet.
    bool is_settled = true;
  };

  void add(Found found);
  bool is_usable(const Found& found);

  RuntimeContext context_;
  Wanted wanted_;
  std::vector<Found> found_;
  bool has_lua_ = false;
  AddressRange code_;
};

}  // namespace heapspy
