#include "base/fault_point.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <map>
#include <string>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

namespace heapspy {
namespace {

std::optional<Pid> victim_of_kills;

}  // namespace

void aim_injected_kills_at(std::optional<Pid> heapspy) {
  victim_of_kills = heapspy;
}

void fault_point(std::string_view name) {
  static const char* const setting = std::getenv("HEAPSPY_FAULT");
  if (setting == nullptr) return;
  thread_local std::map<std::string_view, int> passes;
  const std::string point = fmt::format("{}:{}:", name, ++passes[name]);

  std::string_view action = setting;
  if (action == "list") fmt::print(stderr, "heapspy: fault point {}\n", point);
  if (!action.starts_with(point)) return;
  action.remove_prefix(point.size());
  if (action == "fail") throw TargetError(fmt::format("injected fault at {}", name), "");
  if (action == "bug") throw std::logic_error(fmt::format("injected bug at {}", name));
  if (action == "hang") {
    fmt::print(stderr, "heapspy: hanging\n");
    while (true) pause();
  }
  const auto signal = parse_integer<int>(action);
  if (signal == SIGKILL && victim_of_kills) {
    kill(raw(*victim_of_kills), SIGKILL);
    while (Pid{getppid()} == victim_of_kills) nap(Seconds(100e-6));
  } else if (signal) {
    static_cast<void>(std::raise(*signal));
  }
}

void fault_point_in_cleanup(std::string_view name) noexcept {
  try {
    fault_point(name);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace heapspy
