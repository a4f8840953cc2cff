#pragma once

#include <cstdint>

#include "base/ids.h"
#include "control/group_witness.h"

namespace heapspy {

// From here on, a signal that would end heapspy asks it to finish instead, Ctrl-Z waits for a safe
// moment, and a crash runs its duties first.
void take_over_signals();

// Instead: a signal for heapspy goes on to this process, unless that has got it too, as when it was
// sent to their process group. The witness has to live until `stop_passing_signals`.
void pass_signals_to(Pid pid, const GroupWitness& witness);
// From then on they are dropped.
void stop_passing_signals();
// A shell ends a loop at Ctrl-C only if its child dies of the SIGINT. So if that has ended the
// program, which has this status, then heapspy dies of it too.
void share_interrupt(int exit_status);

// SIGUSR1 then asks for the report to be saved. take_over_signals does this too.
void take_over_save_signal();
// True once for each such request.
bool take_save_request();

// What is put right if heapspy crashes, in this order. It has to be safe in a signal handler.
enum class CrashDuty : std::uint8_t { target, terminal };
void on_crash(CrashDuty duty, void (*clean_up)());

// For a forked copy, which neither passes signals on nor has those duties.
void disown_signals();

void request_finish();
bool finish_is_requested();
// So that another request can be told from the first.
void clear_finish_request();

// True once for each Ctrl-Z.
bool take_suspend_request();
// Returns when heapspy is continued.
void suspend_self();

}  // namespace heapspy
