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
        const Address pc = instruction_at(Address(MemoryWindow::word_at(bytes, offset)));
        const Mapping* const mapping = find_mapping(image.map, pc);
        is_found |= mapping != nullptr && mapping->executable && unwinder.may_return_to(pc);
      }
    }
  };
  if (range.start < range.end) image.occupied.for_each_part_of(range, search);
  return is_found;
}

// Where tables stop leading. From a fiber, frame pointers may lead on to the thread's own frames.
Address last_certain_sp(const Backtrace& trace, Unwinder& unwinder) {
  const auto guessed =
      std::ranges::find_if(trace.frames(), [&](Address pc) { return unwinder.lacks_table(pc); });
  return guessed != trace.frames().end() ? trace.stack_pointers.at(guessed - trace.frames().begin())
                                         : trace.last_sp;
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
  const bool has_frames_above =
      mapping == nullptr || !mapping->range.contains(top) ||
      has_return_address({last_certain_sp(trace, unwinder), top}, memory, image, unwinder);
  // Some fibers have tables that lead back down to the frames that started them.
  const bool turns_back =
      !std::ranges::is_sorted(std::span(trace.stack_pointers).first(trace.depth));
  thread.has_frames_below = trace.crosses_signal || has_frames_above || turns_back;
  thread.stack_top = trace.complete && !has_frames_above ? trace.last_sp : thread.thread_pointer;
  return trace;
}

}  // namespace heapspy
