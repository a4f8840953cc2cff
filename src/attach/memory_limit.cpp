#include "attach/memory_limit.h"

#include <fmt/format.h>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

struct FileNames {
  const char* limit;
  const char* usage;
  std::string_view prefix;  // Of the fields in memory.stat that count the groups below too.
};
constexpr FileNames version_1{"/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"};
constexpr FileNames version_2{"/memory.max", "/memory.current", ""};

std::optional<MemoryLimit> limit_in(const std::string& folder, const FileNames& names) {
  const auto number = [&](const char* file) {
    return parse_integer<std::uint64_t>(trim(read_file(folder + file).value_or("")));
  };
  constexpr std::uint64_t unlimited = 1ULL << 62;
  const auto limit = number(names.limit);
  if (!limit || *limit >= unlimited) return std::nullopt;
  std::uint64_t used = number(names.usage).value_or(0);
  const std::string statistics = read_file(folder + "/memory.stat").value_or("");
  for (std::string_view rest = statistics; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    std::string_view name = take_until(line, ' ');
    if (!name.starts_with(names.prefix)) continue;
    name.remove_prefix(names.prefix.size());
    if (name == "active_file" || name == "inactive_file") {
      used -= std::min(used, parse_integer<std::uint64_t>(line).value_or(0));
    }
  }
  return MemoryLimit{*limit, used};
}

}  // namespace

std::optional<MemoryLimit> find_memory_limit(std::string_view groups, const std::string& mount) {
  std::optional<MemoryLimit> tightest;
  while (!groups.empty()) {
    std::string_view path = take_until(groups, '\n');
    take_until(path, ':');
    const std::string_view controller = take_until(path, ':');
    if (!controller.empty() && controller != "memory") continue;
    // A group outside heapspy's own namespace starts with "/..", and is not under the mount.
    for (; !path.starts_with("/.."); path = path.substr(0, path.rfind('/'))) {
      const auto found = limit_in(fmt::format("{}/{}{}", mount, controller, path),
                                  controller.empty() ? version_2 : version_1);
      if (found && (!tightest || found->room() < tightest->room())) tightest = found;
      if (path.find('/') == std::string_view::npos) break;
    }
  }
  return tightest;
}

std::optional<MemoryLimit> read_memory_limit(Pid pid) {
  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  const std::string groups = read_file(proc_path(tid, "cgroup")).value_or("");
  const auto limit = find_memory_limit(groups, "/sys/fs/cgroup");
  // A container has its own group at the root of its mount.
  return limit ? limit : find_memory_limit("0::/", proc_path(tid, "root/sys/fs/cgroup"));
}

std::uint64_t memory_to_spare(Pid pid) {
  const TaskStatus machine(read_file("/proc/meminfo").value_or(""));
  const std::uint64_t available =
      machine.field("MemAvailable").empty() ? ~0ULL : machine.number("MemAvailable") * 1024;
  const auto limit = read_memory_limit(pid);
  return limit ? std::min(available, limit->room()) : available;
}

}  // namespace heapspy
