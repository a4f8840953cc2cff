#pragma once

#include <optional>

#include "analysis/evidence.h"
#include "analysis/frame_namer.h"
#include "analysis/trend.h"

namespace heapspy {

// Of the runtime that speaks for the process. Null if it has none.
const KnownModule* find_runtime_module(const Observations& observed);

// Gives the sites that are an opaque runtime's own heap that owner.
void find_runtime_heap(const Observations& observed, FrameNamer& namer, Evidence& evidence);

// A runtime's records of its heap grow with that, so they have the same owner. After set_lines.
void add_bookkeeping_to_runtime_heap(Evidence& evidence);

// Sets runtime_heap for the report's one process, if that heap has grown or, in a scan, is most of
// it. `rise` is of the process's anonymous memory.
void describe_runtime_heap(Report& report, std::optional<Growth> rise);

}  // namespace heapspy
