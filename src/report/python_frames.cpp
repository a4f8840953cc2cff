#include "report/python_frames.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace heapspy {
namespace {

// The first is the best to blame.
enum class Origin : std::uint8_t { user, package, launcher, standard };

Origin origin_of(std::string_view path) {
  const auto has = [path](std::string_view part) {
    return path.find(part) != std::string_view::npos;
  };
  if (has("/site-packages/") || has("/dist-packages/")) return Origin::package;
  if (has("/lib/python3") || has("/lib64/python3") || path.starts_with("<frozen "))
    return Origin::standard;
  // Or code that has no file, such as the __init__ of a dataclass.
  if (path.starts_with('<') || (has("/bin/") && !path.ends_with(".py"))) return Origin::launcher;
  return Origin::user;
}

}  // namespace

bool is_python(const Report::Frame& frame) {
  return frame.language == "python";
}

bool has_python_frames(const Report& report, const Report::Site& site) {
  return std::ranges::any_of(site.stack,
                             [&](std::uint32_t index) { return is_python(report.frames[index]); });
}

bool is_interpreters(const Report::Frame& frame) {
  if (!frame.module) return false;
  return is_stock_python(*frame.module) || origin_of(*frame.module) == Origin::standard ||
         (frame.function &&
          std::ranges::any_of(std::array{"Py_", "_Py", "PyObject_", "PyMem_", "__Pyx_"},
                              [&](const char* each) { return frame.function->starts_with(each); }));
}

bool is_from_python_library(const Report::Frame& frame) {
  if (is_python(frame)) return origin_of(frame.file.value_or("<")) != Origin::user;
  return frame.module && (is_interpreters(frame) || origin_of(*frame.module) == Origin::package);
}

std::size_t users_python_line(const Report& report, const Report::Site& site) {
  const auto best = std::ranges::min_element(site.stack, {}, [&](std::uint32_t index) {
    const Report::Frame& frame = report.frames[index];
    return std::pair(!is_python(frame), origin_of(frame.file.value_or("<")));
  });
  return best - site.stack.begin();
}

}  // namespace heapspy
