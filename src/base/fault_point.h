#pragma once

#include <optional>
#include <string_view>

#include "base/ids.h"

namespace heapspy {

// Marks a step of attach or detach, so that tests can break heapspy exactly there.
//
// HEAPSPY_FAULT=list prints each point as it is passed, as "heapspy: fault point NAME:K:".
// HEAPSPY_FAULT=NAME:K:ACTION acts when NAME is passed for the Kth time. ACTION is "fail", which
// throws a TargetError; "bug", which throws a std::logic_error; "hang"; or the number of a signal
// for heapspy to send itself.
void fault_point(std::string_view name);

// The same, for a step that has no way to fail: only signals act.
void fault_point_in_cleanup(std::string_view name) noexcept;

// In heapspy's tracer process, SIGKILL is to go to heapspy itself, as a user's would.
void aim_injected_kills_at(std::optional<Pid> heapspy);

}  // namespace heapspy
