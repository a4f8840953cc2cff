#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "attach/stopped_thread.h"
#include "probe_arch/displaced_code.h"

namespace heapspy {

// Everything that trap breakpoints have ever changed in the target, and how to undo it. It only
// grows, in memory that never moves, so a signal handler can go by it whatever state heapspy has
// crashed in.
class TrapJournal {
 public:
  explicit TrapJournal(Pid pid);
  TrapJournal(const TrapJournal&) = delete;
  TrapJournal& operator=(const TrapJournal&) = delete;
  ~TrapJournal();

  // Call these before the change. False if the journal is full.
  bool record_trap(Address address, ByteView covered);
  bool record_copy(Address address, ByteView covered,
                   std::span<const DisplacedCode::Equivalent> equivalents);
  // For code that has been unloaded.
  void strike(AddressRange range);

  // For a pc inside a copy, the place in the real code that means the same.
  std::optional<Address> original_of(Address pc) const;

  // For the target once no thread is in a copy, or for a forked child. True if it was verified.
  bool restore(const StoppedThread& thread) const { return undo(thread, true); }

  // For a fatal signal's handler: restores the target, and lets every thread go.
  static void restore_target_after_crash();

 private:
  struct Change {
    Address address;
    bool is_trap;
    std::uint8_t size;
    std::array<std::uint8_t, longest_displacement> original;
  };

  bool record(Address address, bool is_trap, ByteView covered);
  bool undo(const StoppedThread& thread, bool copies_too) const;

  Pid pid_;
  std::vector<Change> changes_;
  std::vector<DisplacedCode::Equivalent> equivalents_;
};

}  // namespace heapspy
