#pragma once

#include <sys/syscall.h>

#include <initializer_list>

// The calls that not every processor has.
namespace heapspy::more_calls {

using List = std::initializer_list<long>;

inline constexpr List starting_tasks = {SYS_vfork};
inline constexpr List writing = {SYS_send, SYS_sendfile64};
inline constexpr List receiving = {SYS_recv};
inline constexpr List failing_after_wake_up = {SYS_epoll_wait, SYS_rt_sigtimedwait_time64,
                                               SYS_semtimedop_time64};
inline constexpr List by_allocators = {SYS_mmap2, SYS_futex_time64};

}  // namespace heapspy::more_calls
