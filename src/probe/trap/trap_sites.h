#pragma once

#include <map>
#include <optional>

#include "base/random_seed.h"
#include "probe/trap/trap_journal.h"
#include "probe_arch/displaced_code.h"
#include "target/code_caves.h"
#include "target/target.h"

namespace heapspy {

// The traps in the target's code. A trap stays in place for as long as anyone needs it; a thread
// gets past one by running a copy of the covered instruction in a code cave. Code is written
// through a stopped thread, which may be any that shares the target's memory.
class TrapSites {
 public:
  explicit TrapSites(Target& target);

  // Sets a trap for good, with a way past it. False if that cannot be done.
  bool hook(const StoppedThread& thread, Address address);
  // Counts one more need for a trap here. False if the code cannot be changed.
  bool acquire(const StoppedThread& thread, Address address);
  // These two leave the traps to `lift_unneeded`.
  void release(Address address);
  void release_all();
  void lift_unneeded(const StoppedThread& thread);

  // True if a thread that stopped for a trap here may have met one of ours.
  bool is_ours(Address address) const { return sites_.contains(address); }

  // Where a thread that stopped here goes on. Empty while the trap is needed, if the instruction
  // cannot be copied.
  std::optional<Address> way_past(const StoppedThread& thread, Address address);
  std::optional<Address> original_of(Address pc) const { return journal_.original_of(pc); }

  // True if the task uses the target's own memory, as a thread or a child of vfork does.
  bool shares_memory(const StoppedThread& task);

  // Nothing may be written back where a module used to be.
  void forget_unloaded_code();
  // For the target once no thread is in a copy, or for a forked child. True if all is restored.
  bool restore_everything(const StoppedThread& thread) const { return journal_.restore(thread); }

 private:
  struct Site {
    ModuleId module = ModuleId::none;
    Bytes code;
    unsigned needs = 0;
    bool is_set = false;
    std::optional<Address> copy;
  };
  struct Cave {
    ModuleId module;
    AddressRange free;
  };

  bool write(const StoppedThread& thread, Address address, ByteView bytes) const;
  bool occupy(const StoppedThread& thread, Cave& cave, const DisplacedCode& copy);
  std::optional<Address> make_copy(const StoppedThread& thread, Address address, const Site& site);

  Target& target_;
  bool has_shadow_stack_ = target_.process.has_shadow_stack();
  TrapJournal journal_;
  std::map<Address, Site> sites_;
  std::vector<Address> unneeded_;
  std::vector<Cave> caves_;
  std::optional<Address> marker_;
  std::uint64_t last_marker_ = random_seed();
};

}  // namespace heapspy
