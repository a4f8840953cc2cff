#pragma once

#include "scan/process_image.h"
#include "unwind/unwinder.h"

namespace heapspy {

// Fills in where the thread's stack pointer is, and adds the registers to those that it has.
void set_registers(ProcessImage::Thread& thread, const Registers& registers);

// Unwinds the thread, to tell which part of its stack is in use. `main_top` is where the main
// thread's stack pointer was when the program started.
const Backtrace& examine_stack(ProcessImage::Thread& thread, const Registers& registers,
                               const MemoryReader& memory, Unwinder& unwinder,
                               const ProcessImage& image, Address main_top);

}  // namespace heapspy
