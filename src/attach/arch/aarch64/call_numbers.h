#pragma once

#include <sys/syscall.h>

#include <initializer_list>

// The calls that not every processor has.
namespace heapspy::more_calls {

using List = std::initializer_list<long>;

inline constexpr List starting_tasks = {};
inline constexpr List failing_after_wake_up = {};
inline constexpr List by_allocators = {SYS_mmap};

// -1 stands for one that is absent.
inline constexpr long send = -1;
inline constexpr long recv = -1;
inline constexpr long sendfile64 = -1;
inline constexpr long epoll_wait = -1;
inline constexpr long poll = -1;

}  // namespace heapspy::more_calls
