#pragma once

// A pointer, unlike a patch, can be copied. The stub has to stay for as long as a copy may be
// called.

#include <optional>
#include <string_view>

#include "attach/pause.h"
#include "probe/stub/layout.h"
#include "target/target.h"

namespace heapspy {

// Whether a slot still leads into the stub.
bool has_swaps_applied(const MemoryReader& memory, const stub::Swaps& swaps);

// Puts the original functions back in the slots, and in any copy that their module has made.
// Returns why the stub has to stay, if it has to.
std::optional<std::string_view> undo_swaps(Pause& pause, const stub::Swaps& swaps);

// Whether a thread has loaded one of the pointers, and may be about to call or store it.
bool holds_swapped_pointer(Target& target, Pause& pause, const stub::Swaps& swaps);

}  // namespace heapspy
