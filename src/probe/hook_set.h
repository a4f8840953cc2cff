#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/event.h"
#include "probe/module_hooks.h"
#include "runtime/runtimes.h"
#include "symbols/debug_files.h"
#include "target/target.h"

namespace heapspy {

// The functions of the target that are hooked. The list only grows, and its items never move.
class HookSet {
 public:
  // Throws a TargetError if there is no allocator, or one of its functions cannot take a patch of
  // `patch_length` bytes.
  HookSet(Target& target, DebugFiles& debug_files, HookOptions options, std::size_t patch_length,
          ScriptFrames& script_frames);

  std::span<const Hook> all() const { return hooks_; }
  // Looks at the modules that were loaded since the last look, and returns the hooks that they add.
  std::span<const Hook> discover();

  // If a runtime's pointers can now be swapped, has `install` do that, and adds their hooks. It
  // returns false to be asked again later, and throws a TargetError if it cannot.
  void add_swaps(const std::function<bool(std::span<const Hook>)>& install);

  // The one that the program most likely uses, going by what it has done so far.
  std::string allocator();
  Runtimes& runtimes() { return runtimes_; }

  std::vector<Notice> blind_spots() const;
  void add_blind_spot(Notice notice) { blind_spots_.push_back(std::move(notice)); }
  // Adds one if the stack ends for want of an unwind table.
  void note_end_of(const Backtrace& callers);

  FunctionId id_of(const Hook& hook) const {
    return FunctionId{static_cast<std::uint8_t>(&hook - hooks_.data())};
  }

  // True if an allocator calls its own free from here, as realloc does, or an exiting thread's
  // cache.
  bool is_allocators_own_free(const Hook& hook, Address caller) const;
  // True if the call came from inside an allocator, which accounts for that memory itself.
  bool is_allocators_own(const Hook& hook, StackId stack, const Backtrace& callers);

 private:
  void examine(const Module& module, bool may_refuse);
  void add(const Module& module, ModuleHooks::Candidate candidate, bool may_refuse);
  void refuse_if_incomplete() const;

  Target& target_;
  DebugFiles& debug_files_;
  HookOptions options_;
  std::size_t patch_length_;
  Runtimes runtimes_;
  const Module* program_ = nullptr;
  std::set<ModuleId> examined_;
  std::set<ModuleId> lacking_tables_;
  std::vector<Hook> hooks_;
  std::vector<AllocatorCopy> allocators_;
  std::vector<Notice> blind_spots_;

  struct InnerCode {
    ModuleId module;
    AddressRange range;
    bool owns_blocks;  // Or only mappings.
  };
  std::vector<InnerCode> inner_code_;
  absl::flat_hash_map<StackId, bool> judged_;
};

// The same as HookSet::allocator, for a process that is not to be hooked.
std::string name_allocator(std::span<const Module* const> modules, const MemoryReader& memory,
                           DebugFiles& debug_files);

}  // namespace heapspy
