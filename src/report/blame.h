#pragma once

#include <span>
#include <vector>

#include "report/report.h"

namespace heapspy {

// True for a frame in the C or C++ library, GLib, the loader or an allocator.
bool is_in_runtime(const Report::Frame& frame);

// The position of the innermost frame that is not, going by its name, a mere way of getting memory.
std::size_t first_own_frame(const Report& report, std::span<const std::uint32_t> stack);
std::size_t first_own_frame(const Report& report, const Report::Site& site);

// The standard library's layers between one of the program's functions and the next.
bool is_plumbing(const Report::Frame& frame);

// Whether the blame for the site can move on to this one of its frames.
bool can_take_blame(const Report::Site& site, const Report::Frame& frame, bool is_under_python);

// The position of the innermost frame, from that one on, in code that the user can change: a
// script, or what was built here and not installed. If there is none, it is first_own_frame.
std::size_t users_frame(const Report& report, const Report::Site& site);

// The frame that best names the site.
std::size_t blamed_frame(const Report& report, const Report::Site& site);

// The library's function that the blamed frame calls, unless that only gets memory.
std::optional<std::string> library_call_of(const Report& report, const Report::Site& site);
// For a leaking site that frees many of its blocks, the frame that frees most. Null if unknown.
const Report::Frame* usual_free_of(const Report& report, const Report::Site& site);

// Numbers for frames, the same wherever the place or the function is.
struct FrameIds {
  explicit FrameIds(const Report& report);

  std::vector<std::uint32_t> place;
  std::vector<std::uint32_t> function;
};

}  // namespace heapspy
