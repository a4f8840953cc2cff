#pragma once

#include <span>

#include "ledger/assessment.h"

namespace heapspy {

// If the members' sum keeps rising, each is growing, by its share of that.
void judge_together(const Family& family, Seconds now, std::span<Assessment> sites);
// If some part of a container's entries grows, so do the other parts, and its table.
void judge_as_container(const Family& family, Seconds now, std::span<Assessment> sites);

}  // namespace heapspy
