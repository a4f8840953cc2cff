#include "report/blame.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "base/text.h"
#include "report/python_frames.h"

namespace heapspy {
namespace {

bool is_runtime_library(std::string_view path) {
  const std::string_view name = base_name(path);
  return std::ranges::any_of(
      std::array{"libc.so", "libstdc++.so", "libc++.so", "ld-", "libjemalloc", "libtcmalloc",
                 "libmimalloc", "libglib-2.0", "libgobject-2.0", "liblua"},
      [&](const char* prefix) { return name.starts_with(prefix); });
}

// Such as xmalloc, ngx_palloc, PyMem_RawMalloc, g_strdup and anything in the standard library.
bool has_wrapper_name(std::string_view function) {
  for (const char* prefix : {"operator new", "std::", "__gnu_cxx::", "alloc::", "<alloc::",
                             "core::", "__rust_", "__rustc::", "__rdl_"}) {
    if (function.starts_with(prefix)) return true;
  }
  if (function.find("::GlobalAlloc>::") != std::string_view::npos) return true;
  std::string name(function.substr(0, function.find_first_of("(<")));
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  name.erase(name.find_last_not_of("0123456789_") + 1);
  return std::ranges::any_of(std::array{"alloc", "alloc_n", "memalign", "strdup", "strndup",
                                        "memdup", "allocate", "alloc_usable", "mmap"},
                             [&](const char* suffix) { return name.ends_with(suffix); });
}

// Inlined for a local type, its functions have no qualified names.
bool is_in_standard_header(const Report::Frame& frame) {
  return frame.file && (frame.file->find("/include/c++/") != std::string::npos ||
                        frame.file->starts_with("/rustc/"));
}

bool is_installed(std::string_view path) {
  return !path.starts_with("/usr/local/") && !path.starts_with("/usr/src/") &&
         std::ranges::any_of(std::array{"/usr/", "/lib", "/bin/", "/sbin/"},
                             [&](const char* folder) { return path.starts_with(folder); });
}

// A library without line numbers is someone else's. A program needs only its names.
bool is_users(const Report::Frame& frame) {
  if (frame.language) return true;
  return frame.module && !is_installed(*frame.module) && !is_in_runtime(frame) &&
         (frame.line ||
          (frame.function && base_name(*frame.module).find(".so") == std::string::npos));
}

// Go's runtime, and what cgo writes for a call of C: main._Cfunc_f, and _cgo_1a2b_Cfunc_f in C.
bool is_cgo_glue(const Report::Frame& frame) {
  const std::string_view function = frame.function ? std::string_view(*frame.function) : "";
  return !frame.language &&
         (function.starts_with("runtime.") || function.starts_with("_cgo_") ||
          std::ranges::any_of(std::array{"._Cfunc_", "._C2func_", "._cgo_"}, [&](const char* part) {
            return function.find(part) != std::string_view::npos;
          }));
}

bool only_gets_memory(const Report::Frame& frame) {
  return !frame.language &&
         (is_in_runtime(frame) || is_in_standard_header(frame) || is_cgo_glue(frame) ||
          (frame.function && has_wrapper_name(*frame.function)));
}

// A pool grows for whoever takes from it. 0 if it is none.
std::size_t frame_past_pool(const Report& report, const Report::Site& site) {
  std::size_t depth = 1;
  for (std::uint32_t calls = site.pool_calls.value_or(0); calls > 0 && depth < site.stack.size();
       ++depth)
    calls -= report.frames[site.stack[depth]].inlined.value_or(false) ? 0 : 1;
  return site.pool_calls && depth < site.stack.size() ? depth : 0;
}

// What Python holds is for Python code to let go of, whoever made it. What is lost is an
// extension's doing.
std::size_t users_frame_under_python(const Report& report, const Report::Site& site) {
  const std::size_t line = users_python_line(report, site);
  for (std::size_t depth = 1; depth < line && !site.held_by_python && !site.uncollected; ++depth) {
    const Report::Frame& frame = report.frames[site.stack[depth]];
    if (!frame.language && is_users(frame) && !only_gets_memory(frame) &&
        !is_from_python_library(frame))
      return depth;
  }
  return line;
}

}  // namespace

bool is_plumbing(const Report::Frame& frame) {
  return is_in_standard_header(frame) || is_cgo_glue(frame) ||
         (frame.function &&
          std::ranges::any_of(
              std::array{"std::", "core::", "<core::", "<std::", "__rust_"},
              [&](const char* prefix) { return frame.function->starts_with(prefix); }));
}

bool is_in_runtime(const Report::Frame& frame) {
  return frame.module && is_runtime_library(*frame.module);
}

std::size_t first_own_frame(const Report& report, std::span<const std::uint32_t> stack) {
  for (std::size_t depth = 1; depth < stack.size(); ++depth) {
    if (!only_gets_memory(report.frames[stack[depth]])) return depth;
  }
  return stack.size() > 1 ? 1 : 0;
}

std::size_t first_own_frame(const Report& report, const Report::Site& site) {
  // A collector's object is the script's to let go of, whoever made it.
  for (std::size_t depth = 0; site.garbage_collected && depth < site.stack.size(); ++depth) {
    if (report.frames[site.stack[depth]].language) return depth;
  }
  if (!has_python_frames(report, site)) return first_own_frame(report, site.stack);
  const auto own = std::find_if(site.stack.begin() + 1, site.stack.end(), [&](std::uint32_t index) {
    return !only_gets_memory(report.frames[index]) && !is_interpreters(report.frames[index]);
  });
  return own != site.stack.end() ? own - site.stack.begin() : 0;
}

bool can_take_blame(const Report::Site& site, const Report::Frame& frame, bool is_under_python) {
  if (is_under_python && is_from_python_library(frame)) return false;
  return site.garbage_collected ? frame.language.has_value()
                                : !is_in_runtime(frame) && !is_plumbing(frame);
}

std::size_t users_frame(const Report& report, const Report::Site& site) {
  if (has_python_frames(report, site)) return users_frame_under_python(report, site);
  const std::size_t first = std::max(first_own_frame(report, site), frame_past_pool(report, site));
  // Code in the program itself is the user's, even if this part of it has no names.
  for (std::size_t depth = first; depth < site.stack.size(); ++depth) {
    const Report::Frame& frame = report.frames[site.stack[depth]];
    if (!is_users(frame) || only_gets_memory(frame)) continue;
    return frame.module == report.frames[site.stack[first]].module ? first : depth;
  }
  return first;
}

std::size_t blamed_frame(const Report& report, const Report::Site& site) {
  return site.blamed_frame && *site.blamed_frame < site.stack.size() ? *site.blamed_frame
                                                                     : users_frame(report, site);
}

std::optional<std::string> library_call_of(const Report& report, const Report::Site& site) {
  const std::size_t blamed = blamed_frame(report, site);
  if (blamed < 2) return std::nullopt;
  const Report::Frame& caller = report.frames[site.stack[blamed]];
  if (has_python_frames(report, site)) {
    const Report::Frame& loser = report.frames[site.stack[first_own_frame(report, site)]];
    return site.verdict == Verdict::lost && caller.language && !loser.language ? loser.function
                                                                               : std::nullopt;
  }
  const Report::Frame& callee = report.frames[site.stack[blamed - 1]];
  if (caller.language || callee.language || callee.module == caller.module || !callee.function ||
      has_wrapper_name(*callee.function))
    return std::nullopt;
  return callee.function;
}

const Report::Frame* usual_free_of(const Report& report, const Report::Site& site) {
  if (!is_leak(site.verdict) || !site.freed_at || site.filling || site.garbage_collected ||
      site.live_blocks > site.allocated_blocks - site.allocated_blocks / 10)
    return nullptr;
  const auto known = std::ranges::find_if(
      *site.freed_at, [](const Report::FreedAt& place) { return place.stack.size() > 1; });
  if (known == site.freed_at->end()) return nullptr;
  return &report.frames[known->stack[users_frame(report, {.stack = known->stack})]];
}

FrameIds::FrameIds(const Report& report) {
  using Key = std::tuple<std::string_view, std::string_view, std::string_view, std::uint64_t>;
  const auto text = [](const std::optional<std::string>& field) {
    return field ? std::string_view(*field) : "";
  };
  std::map<Key, std::uint32_t> places;
  std::map<Key, std::uint32_t> functions;
  for (const Report::Frame& frame : report.frames) {
    const std::string_view module = base_name(text(frame.module));
    const Key exactly{module, text(frame.function), text(frame.file),
                      frame.line ? *frame.line : frame.offset};
    place.push_back(places.try_emplace(exactly, places.size()).first->second);
    const Key roughly =
        frame.function ? Key{module, *frame.function, frame.language ? text(frame.file) : "", 0}
                       : exactly;
    function.push_back(functions.try_emplace(roughly, functions.size()).first->second);
  }
}

}  // namespace heapspy
