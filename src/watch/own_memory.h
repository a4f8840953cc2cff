#pragma once

namespace heapspy {

// Lets go of heapspy's free memory, and of code and constants that only an earlier stage needed.
void shed_memory();

}  // namespace heapspy
