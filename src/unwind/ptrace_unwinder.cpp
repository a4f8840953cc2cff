#include "unwind/ptrace_unwinder.h"

#ifdef HEAPSPY_HAS_LIBUNWIND
#include <libunwind-ptrace.h>
#endif

#include <new>

#include "base/error.h"
#include "base_arch/registers.h"

namespace heapspy {

#ifdef HEAPSPY_HAS_LIBUNWIND

PtraceUnwinder::PtraceUnwinder()
    : space_(unw_create_addr_space(&_UPT_accessors, 0), unw_destroy_addr_space) {
  if (!space_) throw std::bad_alloc();
}

const Backtrace& PtraceUnwinder::callers(Tid tid, Place place) {
  trace_.depth = 0;
  trace_.complete = trace_.crosses_signal = false;
  const std::unique_ptr<void, void (*)(void*)> thread(_UPT_create(raw(tid)), _UPT_destroy);
  unw_cursor_t cursor;
  if (!thread || unw_init_remote(&cursor, space_.get(), thread.get()) != 0) return trace_;
  int step = place == Place::entry ? unw_step(&cursor) : 1;
  for (; step > 0 && trace_.depth < Backtrace::deepest; step = unw_step(&cursor)) {
    unw_word_t pc = 0;
    unw_word_t sp = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &pc);
    unw_get_reg(&cursor, UNW_REG_SP, &sp);
    // This speaks of the frame that was just left. Interrupted code has no call to point into.
    const bool was_interrupted = trace_.depth > 0 && unw_is_signal_frame(&cursor) > 0;
    trace_.crosses_signal |= was_interrupted;
    trace_.last_sp = trace_.stack_pointers.at(trace_.depth) = Address(sp);
    trace_.addresses.at(trace_.depth++) = instruction_at(Address(pc)) - (was_interrupted ? 0 : 1);
  }
  trace_.complete = step == 0;
  return trace_;
}

#else

PtraceUnwinder::PtraceUnwinder() {
  throw UsageError(
      "--unwinder ptrace is not available on 32-bit ARM, or in a static build for aarch64");
}

const Backtrace& PtraceUnwinder::callers(Tid /*tid*/, Place /*place*/) {
  return trace_;
}

#endif

}  // namespace heapspy
