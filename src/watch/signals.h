#pragma once

namespace heapspy {

// From here on, a signal that would end heapspy asks it to finish instead, Ctrl-Z waits for a safe
// moment, and a crash takes any traps out of the target first.
void take_over_signals();

bool finish_is_requested();

// True once for each Ctrl-Z.
bool take_suspend_request();
// Returns when heapspy is continued.
void suspend_self();

}  // namespace heapspy
