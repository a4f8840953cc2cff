#pragma once

#include "report/report.h"

namespace heapspy {

// A report whose sites are the branches of the tree of holders, each with its path as its stack.
// Whatever draws stacks can then draw holders.
Report holders_as_stacks(const Report& report);

}  // namespace heapspy
