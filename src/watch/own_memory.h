#pragma once
#include <cstdint>

namespace heapspy {

// Lets go of heapspy's free memory, and of code and constants that only an earlier stage needed.
void shed_memory();

std::uint64_t own_resident_bytes();

}  // namespace heapspy
