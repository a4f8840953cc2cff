#pragma once

#include <span>

#include "attach/pause.h"
#include "target/target.h"

namespace heapspy {

bool any_contains(std::span<const AddressRange> ranges, Address address);

// True if some thread will come back into one of the ranges, by a return or at the end of a signal
// handler. Where the threads are now is not looked at.
bool will_return_into(Target& target, Pause& pause, std::span<const AddressRange> ranges);

// The same, or some thread is in one of them now.
bool is_in_use(Target& target, Pause& pause, std::span<const AddressRange> ranges);

// Whether a thread has such an address in a register, or had when a signal interrupted it.
bool has_in_registers(Target& target, Pause& pause, std::span<const AddressRange> ranges);

}  // namespace heapspy
