#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/text.h"
#include "report/phrases.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

// The format has no escapes. A last name that ends in a space and a number would be read as a
// count.
std::string folded_name(const Report::Frame& frame) {
  std::string name;
  for (const char letter : printable(frame_name(frame)))
    name += letter == ';' ? "\\x3b" : std::string(1, letter);
  const std::size_t last_space = name.find_last_not_of("0123456789.");
  if (last_space != std::string::npos && name[last_space] == ' ') name[last_space] = '_';
  return name.empty() ? "[unknown]" : name;
}

}  // namespace

void write_folded(const Report& report, const Writer& write) {
  std::vector<std::string> names;
  names.reserve(report.frames.size());
  for (const Report::Frame& frame : report.frames) names.push_back(folded_name(frame));
  for (const Report::Site& site : report.sites) {
    if (site.live_bytes == 0) continue;
    if (site.stack.empty()) write("[unknown]");
    for (std::size_t depth = site.stack.size(); depth > 0; --depth) {
      write(names[site.stack[depth - 1]]);
      if (depth > 1) write(";");
    }
    write(fmt::format(" {}\n", site.live_bytes));
  }
}

}  // namespace heapspy
