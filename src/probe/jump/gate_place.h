#pragma once

#include <vector>

#include "probe/code_caves.h"
#include "probe/target.h"

namespace heapspy {

// The caves in which a killed heapspy left its call gate.
std::vector<CodeCave> find_abandoned_gates(const Target& target);

// A free cave that can hold a call gate, if there is one.
std::optional<Address> find_gate_place(const Target& target);

}  // namespace heapspy
