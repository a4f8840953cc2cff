#pragma once

// Looks things up in stacks, by the roles that the analysis has given their frames.

#include <span>
#include <vector>

#include "report/report.h"

namespace heapspy {

inline bool is_in_system(const Report::Frame& frame) {
  return frame.module && is_system_library(*frame.module);
}
// The standard library's layers between one of the program's functions and the next.
inline bool is_plumbing(const Report::Frame& frame) {
  return frame.role == FrameRole::standard;
}
inline bool is_python(const Report::Frame& frame) {
  return frame.language == "python";
}
bool has_python_frames(const Report& report, const Report::Site& site);

// The position of the innermost frame that does more than get memory.
std::size_t first_own_frame(const Report& report, std::span<const std::uint32_t> stack);
// The same, but past any library that the user's code has called.
std::size_t first_users_frame(const Report& report, std::span<const std::uint32_t> stack);
// The frame that best names the site.
std::size_t blamed_frame(const Report& report, const Report::Site& site);

// The frame is that of its thread's first function, which is above all of the thread's work.
bool starts_thread(const Report& report, std::span<const std::uint32_t> stack, std::size_t depth);

// The library's function that the blamed frame calls, unless that only gets memory.
std::optional<std::string> library_call_of(const Report& report, const Report::Site& site);

// Null unless the process has a runtime that heapspy cannot see into.
const OpaqueRuntime* opaque_runtime_of(const Report::Process& process);
// Null if a saved report does not say.
const Report::Process* process_of(const Report& report, const Report::Site& site);

// Numbers for frames, the same wherever the place or the function is.
struct FrameIds {
  explicit FrameIds(const Report& report);

  std::vector<std::uint32_t> place;
  std::vector<std::uint32_t> function;
};

}  // namespace heapspy
