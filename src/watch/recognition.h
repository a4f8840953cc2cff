#pragma once

#include <optional>

#include "base/runtime_kind.h"
#include "symbols/module.h"
#include "watch/options.h"

namespace heapspy {

// The runtime that the module holds, by its symbols, sections or constants.
std::optional<RuntimeKind> recognise_runtime(const Module& module, const HookOptions& options);

}  // namespace heapspy
