#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "attach/control_groups.h"
#include "base/ids.h"
#include "base/process_figures.h"

namespace heapspy {

std::optional<MemoryLimit> find_memory_limit(std::span<const ControlGroup> groups);
std::optional<MemoryLimit> read_memory_limit(Pid pid);
std::uint64_t machine_memory();

// How much more memory the process could have, under its limit and on the machine.
std::uint64_t memory_to_spare(Pid pid);

}  // namespace heapspy
