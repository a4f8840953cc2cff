#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "report/phrases.h"
#include "report/render/formats.h"

namespace heapspy {
namespace {

using Json = nlohmann::json;

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void write_profile(const Report& report, std::string_view name,
                   std::uint64_t Report::Site::* weight, const Writer& write) {
  std::vector<std::uint64_t> weights;
  write(fmt::format(R"({{"type":"sampled","name":"{}","unit":"bytes","samples":[)", name));
  for (const Report::Site& site : report.sites) {
    if (site.*weight == 0) continue;
    const Report::Stack unknown{{static_cast<std::uint32_t>(report.frames.size())}};
    const Report::Stack& stack = site.stack.empty() ? unknown : site.stack;
    write(fmt::format("{}[{}]", weights.empty() ? "" : ",",
                      fmt::join(stack.rbegin(), stack.rend(), ",")));
    weights.push_back(site.*weight);
  }
  write(fmt::format(R"(],"weights":[{}],"startValue":0,"endValue":{}}})", fmt::join(weights, ","),
                    std::accumulate(weights.begin(), weights.end(), std::uint64_t{0})));
}

}  // namespace

void write_speedscope(const Report& report, const Writer& write) {
  const std::string title =
      report.processes.empty() ? "heapspy" : title_text(report, report.processes.front());
  write(fmt::format(
      R"({{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"heapspy","name":{},"activeProfileIndex":0,"shared":{{"frames":[)",
      to_text(title)));
  for (const Report::Frame& frame : report.frames) {
    Json entry = {{"name", frame_name(frame)}};
    if (frame.file) entry["file"] = *frame.file;
    if (frame.line) entry["line"] = *frame.line;
    write(to_text(entry) + ",");
  }
  write(R"({"name":"[unknown]"}]},"profiles":[)");
  write_profile(report, "Live bytes", &Report::Site::live_bytes, write);
  write(",");
  write_profile(report, "Allocated bytes", &Report::Site::allocated_bytes, write);
  write("]}\n");
}

}  // namespace heapspy
