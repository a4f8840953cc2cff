#pragma once

#include <sys/syscall.h>

#include <initializer_list>

// The calls that not every processor has.
namespace heapspy::more_calls {

using List = std::initializer_list<long>;

inline constexpr List starting_tasks = {SYS_vfork};
inline constexpr List failing_after_wake_up = {SYS_epoll_wait};
inline constexpr List by_allocators = {SYS_mmap};

// -1 stands for one that is absent.
inline constexpr long send = -1;
inline constexpr long recv = -1;
inline constexpr long sendfile64 = -1;
inline constexpr long epoll_wait = SYS_epoll_wait;
inline constexpr long poll = SYS_poll;

}  // namespace heapspy::more_calls
