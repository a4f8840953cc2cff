#pragma once

#include <span>

#include "probe/module_hooks.h"
#include "symbols/debug_files.h"

namespace heapspy {

// Marks each of the module's puts that is declared to take a pointer to the pointer to its object,
// as in unref(T**) or unref(T*&). Only the declaration can tell: to a breakpoint,
// unref(&node->item) looks like a put on the node, if `item` is its first field.
void mark_indirect_puts(const Module& module, DebugFiles& debug_files,
                        std::span<ModuleHooks::Candidate> candidates);

}  // namespace heapspy
