#include "attach/oom_kills.h"

#include "attach/control_groups.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

std::optional<std::uint64_t> read_kills(const std::string& path) {
  const std::string text = read_file(path).value_or("");
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    if (take_until(line, ' ') == "oom_kill") return parse_integer<std::uint64_t>(line);
  }
  return std::nullopt;
}

}  // namespace

void OomKills::note(const Process& process) {
  std::vector<Counter> counters;
  const auto add = [&](const std::string& path) {
    if (const auto kills = read_kills(path)) counters.push_back({path, *kills});
  };
  for (const ControlGroup& group : list_control_groups(process.pid(), "memory")) {
    // In version 1, a group does not count the kills in the groups below it.
    if (!group.is_version_1 || counters.empty())
      add(group.folder + (group.is_version_1 ? "/memory.oom_control" : "/memory.events"));
  }
  add("/proc/vmstat");
  if (process.memory_usage()) counters_ = std::move(counters);
}

std::optional<bool> OomKills::have_risen() const {
  for (const Counter& counter : counters_) {
    // A group that has been made again under the same name counts from 0.
    if (const auto kills = read_kills(counter.path); kills >= counter.kills)
      return kills > counter.kills;
  }
  return std::nullopt;
}

}  // namespace heapspy
