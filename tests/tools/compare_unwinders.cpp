// compare_unwinders PID PAUSES: unwinds every thread, at that many moments, with libunwind-ptrace
// as it comes and with heapspy's unwinder, from live memory and from a copy. Prints how many stacks
// were compared, how many of them were complete, and how many differed.

#include <fmt/core.h>
#include <libunwind-ptrace.h>

#include <algorithm>
#include <memory>

#include "attach/pause.h"
#include "base/text.h"
#include "target/target.h"

namespace heapspy {
namespace {

std::vector<Address> unwind_plainly(unw_addr_space_t space, Tid tid) {
  const std::unique_ptr<void, void (*)(void*)> context(_UPT_create(raw(tid)), _UPT_destroy);
  unw_cursor_t cursor;
  std::vector<Address> frames;
  if (unw_init_remote(&cursor, space, context.get()) != 0) return frames;
  do {
    unw_word_t pc = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &pc);
    frames.emplace_back(frames.empty() || unw_is_signal_frame(&cursor) > 0 ? pc : pc - 1);
  } while (frames.size() < Backtrace::deepest && unw_step(&cursor) > 0);
  return frames;
}

struct Counts {
  int compared = 0;
  int complete = 0;
  int different = 0;
};

void compare(Target& target, const StoppedThread& thread, unw_addr_space_t space, Counts& counts) {
  const Registers registers = thread.state().general();
  // libunwind-ptrace cannot open the vDSO.
  const Module* const module = target.modules.module_at(registers.pc());
  if (module == nullptr || !module->path.starts_with('/')) return;
  const std::vector<Address> expected = unwind_plainly(space, thread.tid());

  constexpr std::size_t red_zone = 128;
  const Bytes bytes = target.process.read_bytes(registers.sp() - red_zone, 256 << 10);
  StackMemory live(target.process);
  StackMemory copy(registers.sp() - red_zone, bytes);
  for (StackMemory* stack : {&live, &copy}) {
    const Backtrace& trace = target.unwinder.unwind(registers, *stack);
    ++counts.compared;
    counts.complete += trace.complete ? 1 : 0;
    // Where there is no table, libunwind guesses on and heapspy stops.
    const auto wanted = std::span(expected).first(
        trace.complete ? expected.size() : std::min(expected.size(), trace.depth));
    counts.different += std::ranges::equal(trace.frames(), wanted) ? 0 : 1;
  }
}

}  // namespace
}  // namespace heapspy

int main(int /*argc*/, char** argv) {
  using namespace heapspy;
  Target target(Pid{parse_integer<int>(argv[1]).value_or(0)});
  const std::unique_ptr<unw_addr_space, void (*)(unw_addr_space_t)> space(
      unw_create_addr_space(&_UPT_accessors, 0), unw_destroy_addr_space);
  Counts counts;
  for (int left = parse_integer<int>(argv[2]).value_or(0); left > 0; --left, nap(Seconds(0.001))) {
    Pause pause(target.process, target.longest_pause);
    for (const StoppedThread& thread : pause.threads())
      compare(target, thread, space.get(), counts);
  }
  fmt::print("{} {} {}\n", counts.compared, counts.complete, counts.different);
}
