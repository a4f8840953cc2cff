#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <cstdint>
#include "runtime/lua/objects.h"
#include "runtime/runtime.h"

namespace heapspy::lua {

// What LuaJIT and the reference implementation have in common: frames, names and collections.
class LuaRuntime : public Runtime {
 public:
  RuntimeReading read(const SampledCall& call, Backtrace& trace) final;
  void catch_up(const MemoryReader& memory, Seconds now, EventSink& events) final;
  std::vector<Notice> blind_spots(const std::string& subject) const final;
  std::vector<RuntimeAllocator> allocators(const MemoryReader& memory) final;
  bool frees_by_resizing() const final { return true; }
  // Empty if it takes its memory from malloc.
  virtual std::optional<RuntimeAllocator> allocator() const = 0;

 protected:
  // Deeper recursion gives a short stack.
  static constexpr std::size_t most_calls = 1000;

  // A native frame or a Lua one.
  using MixedFrame = std::variant<Address, Call>;
  struct MixedStack {
    std::vector<MixedFrame> frames;
    bool is_complete = false;
    Address vm;  // Null if no thread of a VM was found.
    Address position;
    std::vector<Address> threads;
    bool lacks_thread = false;  // An interpreter is running one that was not found.
  };
  enum class Owner : std::uint8_t { program, collector, allocator };

  LuaRuntime(const Module& module, const RuntimeContext& context)
      : module_(module), context_(context), tables_(module) {}

  virtual const Objects& objects() const = 0;
  virtual Owner owner_of(const SampledCall& call, const Backtrace& trace) = 0;
  virtual MixedStack walk(const SampledCall& call, const Backtrace& trace, Owner owner) = 0;

  const Module& module() const { return module_; }
  const RuntimeContext& context() const { return context_; }
  const VmMemory& vm_memory() const { return memory_; }
  const PagedMemory& memory() const { return memory_.objects; }
  const PagedMemory& state() const { return memory_.state; }
  AddressRange function_at(Address pc) const { return tables_.function_at(pc); }
  ByteView code_of(AddressRange range) const;
  // The callee-saved registers, and those that the first `depth` frames have pushed.
  std::vector<Address> saved_words(const SampledCall& call, const Backtrace& trace,
                                   std::size_t depth) const;

 private:
  struct Collector {
    std::optional<CollectorState> state;
    Seconds last_look{};
    Seconds last_cycle{};
  };

  std::optional<std::uint32_t> function_of(const Prototype& prototype);
  void write_frames(const MixedStack& stack, Backtrace& trace);
  void gather_name_roots(const MixedStack& stack);
  void find_names();

  const Module& module_;
  RuntimeContext context_;
  UnwindTables tables_;
  VmMemory memory_;

  std::map<Address, std::optional<std::uint32_t>> functions_in_sample_;  // By prototype.
  std::map<Address, std::uint32_t> unnamed_;
  std::map<Address, std::uint32_t> not_found_;  // By the last search.
  std::vector<Binding> name_roots_;
  std::vector<Binding> earlier_closures_;
  std::map<std::uint32_t, int> name_searches_;

  std::map<Address, Collector> collectors_;
  Address last_vm_;
  std::uint64_t samples_without_vm_ = 0;
  Deadline next_look_{Seconds::zero()};
};

}  // namespace heapspy::lua
