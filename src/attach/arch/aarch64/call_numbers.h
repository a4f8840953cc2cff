#pragma once

#include <sys/syscall.h>

#include <initializer_list>

// The calls that not every processor has.
namespace heapspy::more_calls {

using List = std::initializer_list<long>;

inline constexpr List starting_tasks = {};
inline constexpr List writing = {};
inline constexpr List receiving = {};
inline constexpr List failing_after_wake_up = {};
inline constexpr List by_allocators = {SYS_mmap};

}  // namespace heapspy::more_calls
