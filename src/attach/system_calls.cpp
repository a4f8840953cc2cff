#include "attach/system_calls.h"

#include <algorithm>
#include <initializer_list>

#include "attach_arch/call_numbers.h"

namespace heapspy {
namespace {

bool is_one_of(long call, std::initializer_list<long> calls) {
  return std::ranges::find(calls, call) != calls.end();
}

}  // namespace

bool starts_task(long call) {
  return is_one_of(call, {SYS_clone, SYS_clone3}) || is_one_of(call, more_calls::starting_tasks);
}

bool fails_after_any_wake_up(long call) {
  return is_one_of(call, more_calls::failing_after_wake_up) ||
         is_one_of(call, {SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
                          SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter});
}

bool fails_after_any_handler(long call) {
  return fails_after_any_wake_up(call) ||
         is_one_of(call, {SYS_ppoll, SYS_pselect6, SYS_rt_sigsuspend, SYS_nanosleep,
                          SYS_clock_nanosleep, SYS_msgrcv, SYS_msgsnd, SYS_restart_syscall});
}

bool is_made_by_allocators(long call) {
  return is_one_of(call, more_calls::by_allocators) ||
         is_one_of(call, {SYS_brk, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_futex});
}

}  // namespace heapspy
