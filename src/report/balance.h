#pragma once

#include "report/losses.h"
#include "report/report.h"

namespace heapspy {

// One process's books: what it grew by, and what its sites and the scan make of that. The diagnosis
// and its words both come from these figures, so that they cannot disagree.
struct Balance {
  Balance(const Report& report, const Report::Process& process);

  // The findings come to so little that a pool which is filling would look the same.
  bool is_slight() const;
  // The rise is more than a healthy process of its size wavers by.
  bool has_risen() const;
  // The rise is mostly free memory, and more than a burst of work leaves behind.
  bool is_fragmenting() const;
  // What matters most is the growth of a runtime's own heap.
  bool is_led_by_runtime_heap() const;
  // What the watch saw being lost is little, and was lost at one moment.
  bool has_lost_once() const;
  // Whatever the watch saw, a good part of the heap is lost, or free.
  bool holds_some_lost() const;
  bool holds_much_lost() const;
  bool holds_much_free() const;

  // In resident bytes a second. These leave out what is suppressed.
  double lost_rate = 0;
  double leaking_rate = 0;  // Lost or growing.
  double undecided_rate = 0;
  bool has_lost = false;
  bool has_growing = false;
  double suppressed_rate = 0;
  bool has_suppressed = false;
  bool saw_any = false;
  Losses losses;

  double seconds = 0;
  double rise = 0;  // Of resident memory, without files, which the kernel can take back.
  Report::Growth growth;
  double leaked_bytes =
      0;  // The part of the rise that leaking sites, suppressed or not, account for.
  double undecided_bytes = 0;
  double ceiling = 0;  // That the sites which are levelling off tend to, together.

 private:
  const Report::Process& process_;
  double resident_ = 0;
  double extension_rate_ = 0;     // Of the findings that a runtime has not made itself.
  double suppressed_losses_ = 0;  // From before the watch too.
  bool keeps_losing_ = false;
};

}  // namespace heapspy
