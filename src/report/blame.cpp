#include "report/blame.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "base/text.h"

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
                             "core::", "__rust_", "__rdl_"}) {
    if (function.starts_with(prefix)) return true;
  }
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

}  // namespace

bool is_in_runtime(const Report::Frame& frame) {
  return frame.module && is_runtime_library(*frame.module);
}

std::size_t first_own_frame(const Report& report, std::span<const std::uint32_t> stack) {
  for (std::size_t depth = 1; depth < stack.size(); ++depth) {
    const Report::Frame& frame = report.frames[stack[depth]];
    if (frame.language) return depth;
    if (!is_in_runtime(frame) && !is_in_standard_header(frame) &&
        !(frame.function && has_wrapper_name(*frame.function)))
      return depth;
  }
  return stack.size() > 1 ? 1 : 0;
}

std::size_t first_own_frame(const Report& report, const Report::Site& site) {
  // A collector's object is the script's to let go of, whoever made it.
  for (std::size_t depth = 0; site.garbage_collected && depth < site.stack.size(); ++depth) {
    if (report.frames[site.stack[depth]].language) return depth;
  }
  return first_own_frame(report, site.stack);
}

std::size_t blamed_frame(const Report& report, const Report::Site& site) {
  return site.blamed_frame && *site.blamed_frame < site.stack.size()
             ? *site.blamed_frame
             : first_own_frame(report, site);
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
