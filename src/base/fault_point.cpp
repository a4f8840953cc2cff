#include "base/fault_point.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace heapspy {

void fault_point(std::string_view name) {
  static const char* const setting = std::getenv("HEAPSPY_FAULT");
  if (setting == nullptr) return;
  static std::map<std::string_view, int> passes;
  const std::string point = fmt::format("{}:{}:", name, ++passes[name]);

  std::string_view action = setting;
  if (action == "list") fmt::print(stderr, "heapspy: fault point {}\n", point);
  if (!action.starts_with(point)) return;
  action.remove_prefix(point.size());
  if (action == "fail") throw TargetError(fmt::format("injected fault at {}", name), "");
  if (action == "hang") {
    fmt::print(stderr, "heapspy: hanging\n");
    while (true) pause();
  }
  if (const auto signal = parse_integer<int>(action)) static_cast<void>(std::raise(*signal));
}

void fault_point_in_cleanup(std::string_view name) noexcept {
  try {
    fault_point(name);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace heapspy
