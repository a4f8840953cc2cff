#pragma once

#include <absl/container/flat_hash_map.h>

#include "runtime/cpython/allocator_tables.h"
#include "runtime/cpython/code_cache.h"
#include "runtime/runtime.h"

namespace heapspy::python {

class PythonRuntime final : public Runtime {
 public:
  PythonRuntime(Interpreter interpreter, const RuntimeContext& context)
      : interpreter_(std::move(interpreter)),
        context_(context),
        code_(interpreter_, context.frames) {}

  std::vector<RuntimeAllocator> allocators(const MemoryReader& memory) override;
  void settle_allocators(const std::optional<std::string>& why_not_hooked) override;
  bool frees_by_resizing() const override { return false; }
  ThreadShape thread_shape() const override;
  RuntimeReading read(const SampledCall& call, Backtrace& trace) override;
  void catch_up(const MemoryReader& memory, Seconds now, EventSink& events) override;
  std::vector<Notice> blind_spots(const std::string& subject) const override;

 private:
  // Of its allocator.
  enum class Watch : std::uint8_t { awaited, hooked, not_hooked };

  bool has_started(const MemoryReader& memory) const;
  bool is_arena(const SampledCall& call, const Backtrace& trace) const;
  FrameChain frames_of_waiting(const SampledCall& call);
  CodeCache::Age age_of(Address code, const SampledCall& call) const;
  void merge(const FrameChain& chain, const SampledCall& call, Backtrace& trace);

  Interpreter interpreter_;
  RuntimeContext context_;
  CodeCache code_;
  Watch watch_ = Watch::awaited;
  std::optional<std::string> why_not_hooked_;  // Empty if it is malloc, which is hooked anyway.
  std::optional<PointerSwap> first_swap_;
  struct {
    Address slot;
    Address ours;
    bool is_lost = false;
  } tracer_;
  absl::flat_hash_map<Address, Address> threads_;  // By thread pointer.
  std::uint64_t samples_in_loop_ = 0;
  Backtrace native_;
};

}  // namespace heapspy::python
