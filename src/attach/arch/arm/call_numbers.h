#pragma once

#include <sys/syscall.h>

#include <initializer_list>

// The calls that not every processor has.
namespace heapspy::more_calls {

using List = std::initializer_list<long>;

inline constexpr List starting_tasks = {SYS_vfork};
inline constexpr List failing_after_wake_up = {SYS_epoll_wait, SYS_rt_sigtimedwait_time64,
                                               SYS_semtimedop_time64};
inline constexpr List by_allocators = {SYS_mmap2, SYS_futex_time64};

inline constexpr long send = SYS_send;
inline constexpr long recv = SYS_recv;
inline constexpr long sendfile64 = SYS_sendfile64;
inline constexpr long epoll_wait = SYS_epoll_wait;
inline constexpr long poll = SYS_poll;

}  // namespace heapspy::more_calls
