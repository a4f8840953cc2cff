#pragma once

#include <map>
#include <optional>

#include "probe/code_caves.h"
#include "probe/target.h"
#include "probe/trap/trap_journal.h"
#include "probe_arch/displaced_code.h"

namespace heapspy {

// The traps in the target's code. A trap stays in place for as long as anyone needs it; a thread
// gets past one by running a copy of the covered instruction in a code cave.
class TrapSites {
 public:
  explicit TrapSites(Target& target);

  // Counts one more need for a trap here. False if the code cannot be changed.
  bool acquire(Address address);
  void release(Address address);

  // True if a thread that stopped for a trap here may have met one of ours.
  bool is_ours(Address address) const { return sites_.contains(address); }

  // Where a thread that stopped here goes on. Empty while the trap is needed, if the instruction
  // cannot be copied.
  std::optional<Address> way_past(Address address);
  // For a pc inside a copy, the place in the real code that means the same.
  std::optional<Address> original_of(Address pc) const;

  // True if the task uses the target's own memory, as a thread or a child of vfork does.
  bool shares_memory(const Process& task);

  // True if no trap is left.
  bool lift_all();
  // For the target once no thread is in a copy, or for a forked child. True if all is restored.
  bool restore_everything_in(const Process& process) const;

 private:
  struct Site {
    Bytes code;
    unsigned needs = 0;
    std::optional<Address> copy;
  };
  struct Cave {
    AddressRange range;
    Bytes covered;  // What the copies have replaced so far.

    Address next() const { return range.start + covered.size(); }
  };

  bool occupy(Cave& cave, ByteView bytes);
  std::optional<Address> make_copy(Address address, const Site& site);

  Target& target_;
  TrapJournal journal_;
  std::map<Address, Site> sites_;
  std::vector<Cave> caves_;
  std::map<Address, Address> originals_;
  std::optional<Address> marker_;
  std::uint64_t markers_written_ = 0;
};

}  // namespace heapspy
