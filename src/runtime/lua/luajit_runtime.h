#pragma once

#include <optional>
#include <vector>

#include "runtime/lua/lua_runtime.h"
#include "runtime/lua/luajit_traces.h"

namespace heapspy::lua {

// LuaJIT 2.1, upstream or OpenResty's. Each entry into its interpreter has a frame of one shape on
// the native stack, which names the thread and holds its pc. A trace runs just below such a frame.
class JitRuntime final : public LuaRuntime {
 public:
  JitRuntime(const Module& module, const RuntimeContext& context);

  std::optional<RuntimeAllocator> allocator() const override { return allocator_; }
  ThreadShape thread_shape() const override;

 private:
  struct Walk;

  const Objects& objects() const override { return objects_; }
  Owner owner_of(const SampledCall& call, const Backtrace& trace) override;
  MixedStack walk(const SampledCall& call, const Backtrace& trace, Owner owner) override;

  void find_allocator();
  void learn_interpreter(Address vm);
  Address thread_entered_at(Address frame) const;
  Address find_entry_above(Address sp) const;
  Address entry_for(Address pc, Address sp, bool is_generated) const;
  bool add_run(Walk& walk, Address entry, std::optional<Address> trace_return);

  JitObjects objects_{vm_memory()};
  JitFrames frames_{objects_};
  JitTraces traces_{objects_};
  std::optional<RuntimeAllocator> allocator_;
  std::vector<AddressRange> vm_makers_;
  AddressRange interpreter_;
  JitHelpers helpers_;
};

}  // namespace heapspy::lua
