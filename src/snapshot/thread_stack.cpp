#include "snapshot/thread_stack.h"

#include <algorithm>
#include <iterator>

#include "attach_arch/machine_state.h"

namespace heapspy {

void set_registers(ProcessImage::Thread& thread, const Registers& registers) {
  thread.general = registers;
  thread.sp = registers.sp() - red_zone;
  std::ranges::copy(bytes_of(registers), std::back_inserter(thread.registers));
}

const Backtrace& examine_stack(ProcessImage::Thread& thread, const Registers& registers,
                               const MemoryReader& memory, Unwinder& unwinder, const MemoryMap& map,
                               Address main_top) {
  StackMemory stack(memory);
  const Backtrace& trace = unwinder.unwind(registers, stack);
  // A fiber's stack may be an array in a frame of the thread's own.
  constexpr std::uint64_t start_up_frame = 256;
  const bool is_on_main_stack = find_mapping(map, thread.sp) == find_mapping(map, main_top);
  const bool ends_early =
      is_on_main_stack && trace.complete && main_top - trace.last_sp > start_up_frame;
  thread.has_frames_below = trace.crosses_signal || ends_early;
  thread.stack_top = trace.complete ? trace.last_sp : thread.thread_pointer;
  return trace;
}

}  // namespace heapspy
