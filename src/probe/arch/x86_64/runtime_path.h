#pragma once

// The parts of the fast path that only a language runtime's allocator has. The region is in r11.

#include <span>

#include "probe/hook.h"
#include "probe_arch/hook_assembler.h"

namespace heapspy::x86 {

// The next birth is that of this block's object, and not of a recycled one.
void note_new_block(HookAssembler& out);

// The arguments are an object and an event, of which 0 is its birth. The code returns, or leaves
// the object's block and size in their place.
void pick_out_recycled_births(HookAssembler& out, std::span<const RecycledType> types);

// The runtime calls no other hook for such a size, and so needs no frame.
void leave_if_small(HookAssembler& out, const Signature& signature, const PointerSwap& swap);

// Leaves in r10 a mix of the return address and the script's position. Only here does the stub
// follow the target's pointers by itself: a runtime lets its allocator look at the running call.
void identify_running_call(HookAssembler& out, const CallPath& path);

// Adds the script's position to r10, if it is a known one. It works in the red zone.
void add_position(HookAssembler& out);

}  // namespace heapspy::x86
