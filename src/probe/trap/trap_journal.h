#pragma once

#include <cstdint>
#include <vector>

#include "attach/process.h"

namespace heapspy {

// Every place that has ever held a trap, with the byte that belongs there. It only grows, in memory
// that never moves, so a signal handler can go by it whatever state heapspy has crashed in.
class TrapJournal {
 public:
  explicit TrapJournal(Pid pid);
  TrapJournal(const TrapJournal&) = delete;
  TrapJournal& operator=(const TrapJournal&) = delete;
  ~TrapJournal();

  // False if the journal is full.
  bool record(Address address, std::uint8_t original);

  // Takes out the traps in one task's memory. True if none is left.
  bool lift_all_in(Tid task) const;

  // For a fatal signal's handler: lifts every trap, and lets every thread go.
  static void restore_target_after_crash();

 private:
  struct Entry {
    Address address;
    std::uint8_t original;
  };

  Pid pid_;
  std::vector<Entry> entries_;
};

}  // namespace heapspy
