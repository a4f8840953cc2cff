#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "attach/call_permission.h"
#include "attach/finisher.h"
#include "attach/procfs.h"
#include "attach/stopped_thread.h"
#include "base/notice.h"

namespace heapspy {

// Undoes what stopping a thread has done to its system call. A transfer that was cut short goes on
// in a finisher. A sleep that the kernel would resume with restart_syscall(2) starts over instead,
// unless the thread's seccomp filters are known to allow that call.
class InterruptedCalls {
 public:
  // Gives the places in the process's code that are kept for finishers.
  using FindPlaces = std::function<std::vector<Address>()>;

  InterruptedCalls(CallPermission& permission, FindPlaces find_places)
      : permission_(permission), find_places_(std::move(find_places)) {}

  // For every thread that has just stopped, other than at a system call.
  void mend(StoppedThread& thread);

  // The name of the call, if stopping the thread could cut that short for good.
  std::optional<std::string_view> fragile_call(Tid tid, const BlockedCall& call) const;

  // Whether any transfer has been cut short, or sent to a finisher.
  bool has_changed_any() const { return has_changed_any_; }
  // Of the calls that were cut short all the same, since the last time.
  std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }

 private:
  struct Place {
    Address address;
    Bytes code;
    bool is_written = false;
  };

  void finish_transfer(StoppedThread& thread);
  bool send_to_finisher(StoppedThread& thread, const SystemCall& call, const Transfer& transfer);
  std::optional<Place> find_place(Tid tid, Address pc) const;

  CallPermission& permission_;
  FindPlaces find_places_;
  Address last_place_;  // Looking for the places can take milliseconds.
  std::vector<Notice> notices_;
  bool has_changed_any_ = false;
};

// True while the thread waits in a finisher's system call, or has just returned from it.
bool is_in_finisher(const StoppedThread& thread);
// The thread's registers. For one in a finisher they are those of the program's own call, from
// which its stack can be unwound.
Registers program_registers(const StoppedThread& thread);

}  // namespace heapspy
