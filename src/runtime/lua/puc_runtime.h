#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "runtime/lua/lua_runtime.h"
#include "runtime/lua/puc_objects.h"

namespace heapspy::lua {

// Lua 5.1 or 5.4. Its allocator jumps to realloc, so the usual hooks see every object.
class PucRuntime final : public LuaRuntime {
 public:
  PucRuntime(const Module& module, const RuntimeContext& context, const PucLayout& layout);

  std::optional<RuntimeAllocator> allocator() const override { return std::nullopt; }
  ThreadShape thread_shape() const override { return layout_.shape; }

 private:
  // A coroutine that is running, or has resumed the one that is.
  struct Thread {
    Address address;
    Address native_end;  // Its frames lie below this on the native stack.
  };
  // The calls that one entry into the interpreter is running, innermost first.
  using Run = std::vector<Call>;
  struct Runs {
    std::deque<Run> runs;
    bool starts_in_lua = false;
    bool is_whole = false;
  };

  struct Walk;

  const Objects& objects() const override { return objects_; }
  Owner owner_of(const SampledCall& call, const Backtrace& trace) override;
  MixedStack walk(const SampledCall& call, const Backtrace& trace, Owner owner) override;

  bool has_interpreters_message(AddressRange function) const;
  bool is_interpreter(Address pc);
  std::vector<Thread> find_threads(const SampledCall& call, std::span<const Address> words,
                                   Address& vm);
  Runs read_runs(Address thread, const SampledCall& call);
  static bool add_thread(Walk& walk, const Thread& thread, Runs found);
  std::optional<Call> call_of(Address closure, Address saved_pc, Address base);
  std::optional<Prototype> prototype_running(Address closure, Address pc);
  bool was_called_from_native(Address record, const Call& caller) const;
  Address recover_pc(Call& innermost, std::vector<Address> words, Address interpreter_sp) const;

  const PucLayout& layout_;
  PucObjects objects_;
  std::vector<Address> interpreter_messages_;
  std::map<Address, bool> is_interpreter_;  // By function.
  std::map<Address, Address> prototypes_;   // By the start of their code.
};

}  // namespace heapspy::lua
