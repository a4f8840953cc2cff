#include "snapshot/thread_stack.h"

#include <algorithm>
#include <iterator>

#include "attach_arch/machine_state.h"
#include "scan/memory_window.h"

namespace heapspy {
namespace {

// A fiber's stack may be an array in a frame of the thread's own. Its outermost frame can look just
// like a thread's, but there are more frames above it.
bool has_return_address(AddressRange range, const MemoryReader& memory, const ProcessImage& image,
                        Unwinder& unwinder) {
  bool is_found = false;
  const auto search = [&](AddressRange part) {
    for (Address from = part.start; from < part.end && !is_found; from = from + page_size) {
      const Bytes bytes = memory.read_bytes(from, std::min(page_size, part.end - from));
      for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
        const Address call = instruction_at(Address(MemoryWindow::word_at(bytes, offset))) - 1;
        const Mapping* const mapping = find_mapping(image.map, call);
        is_found |= mapping != nullptr && mapping->executable && unwinder.has_table_for(call);
      }
    }
  };
  if (range.start < range.end) image.occupied.for_each_part_of(range, search);
  return is_found;
}

// From a fiber, a frame pointer or a table may lead back to the frames that started it.
bool may_change_stacks(const Backtrace& trace, Unwinder& unwinder) {
  return trace.crosses_signal ||
         !std::ranges::is_sorted(std::span(trace.stack_pointers).first(trace.depth)) ||
         std::ranges::any_of(trace.frames(), [&](Address pc) { return unwinder.lacks_table(pc); });
}

}  // namespace

void set_registers(ProcessImage::Thread& thread, const Registers& registers) {
  thread.general = registers;
  thread.sp = registers.sp() - red_zone;
  std::ranges::copy(bytes_of(registers), std::back_inserter(thread.registers));
}

const Backtrace& examine_stack(ProcessImage::Thread& thread, const Registers& registers,
                               const MemoryReader& memory, Unwinder& unwinder,
                               const ProcessImage& image, Address main_top) {
  StackMemory stack(memory);
  const Backtrace& trace = unwinder.unwind(registers, stack);
  const Mapping* const mapping = find_mapping(image.map, thread.sp);
  const Address top =
      mapping == find_mapping(image.map, main_top) ? main_top : thread.thread_pointer;
  const bool reaches_start = trace.complete && mapping != nullptr && mapping->range.contains(top) &&
                             !has_return_address({trace.last_sp, top}, memory, image, unwinder);
  thread.has_frames_below = !reaches_start || may_change_stacks(trace, unwinder);
  thread.stack_top = reaches_start ? trace.last_sp : thread.thread_pointer;
  return trace;
}

}  // namespace heapspy
