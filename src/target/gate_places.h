#pragma once

#include <vector>

#include "target/code_caves.h"
#include "target/target.h"

namespace heapspy {

// The caves in which a killed heapspy left its call gate.
std::vector<CodeCave> find_abandoned_gates(const Target& target);

// The free caves that can hold a call gate.
std::vector<Address> find_gate_places(const Target& target);

}  // namespace heapspy
