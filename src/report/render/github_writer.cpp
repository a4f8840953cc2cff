// GitHub Actions reads a line such as "::error file=a.c,line=3::words" from a step's output, and
// shows the words at that line of the pull request.

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "base/text.h"
#include "report/render/ci_rules.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

std::string command_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    escaped += special.find(letter) != std::string_view::npos
                   ? fmt::format("%{:02X}", static_cast<int>(letter))
                   : std::string(1, letter);
  }
  return escaped;
}

// The runner decodes only these, so no others may be encoded.
std::string message_escaped(std::string_view text) {
  return command_escaped(trim(text), "%\r\n");
}
std::string property_escaped(std::string_view text) {
  return command_escaped(text, "%\r\n:,");
}

}  // namespace

void write_github(const CiResults& all, const Writer& write) {
  for (const CiResults::Result& result : all.results) {
    std::string properties;
    if (const auto& place = result.place; place && place->line > 0) {
      properties = fmt::format("file={},line={},", property_escaped(printable(place->file.path)),
                               place->line);
    }
    write(fmt::format("::{} {}title={}::{}\n",
                      result.level == CiResults::Level::warning ? "warning" : "error", properties,
                      property_escaped(describe(result.rule).name),
                      message_escaped(result.words.title + "\n" + commands_text(all, result) +
                                      result.words.details)));
  }
  std::string closing = all.headline;
  for (const std::string& blind_spot : all.blind_spots) closing += "\n" + blind_spot;
  write(fmt::format("::notice title=heapspy::{}\n", message_escaped(closing)));
}

}  // namespace heapspy
