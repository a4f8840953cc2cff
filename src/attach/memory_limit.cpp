#include "attach/memory_limit.h"

#include <unistd.h>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/file_id.h"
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

bool is_heapspy_in(const ControlGroup& group) {
  const auto wanted = status_of(group.folder);
  return std::ranges::any_of(
      list_control_groups(Pid{getpid()}, "memory"), [&](const ControlGroup& own) {
        const auto status = status_of(own.folder);
        return wanted && status && FileId::of(*status) == FileId::of(*wanted);
      });
}

std::optional<MemoryLimit> limit_in(const ControlGroup& group) {
  const std::string& folder = group.folder;
  const FileNames& names = group.is_version_1 ? version_1 : version_2;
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
  return MemoryLimit{*limit, used, is_heapspy_in(group)};
}

}  // namespace

std::optional<MemoryLimit> find_memory_limit(std::span<const ControlGroup> groups) {
  std::optional<MemoryLimit> tightest;
  for (const ControlGroup& group : groups) {
    const auto found = limit_in(group);
    if (found && (!tightest || found->room() < tightest->room())) tightest = found;
  }
  return tightest;
}

std::optional<MemoryLimit> read_memory_limit(Pid pid) {
  return find_memory_limit(list_control_groups(pid, "memory"));
}

std::uint64_t machine_memory() {
  return TaskStatus(read_file("/proc/meminfo").value_or("")).number("MemTotal") * 1024;
}

std::uint64_t memory_to_spare(Pid pid) {
  const TaskStatus machine(read_file("/proc/meminfo").value_or(""));
  const std::uint64_t available =
      machine.field("MemAvailable").empty() ? ~0ULL : machine.number("MemAvailable") * 1024;
  const auto limit = read_memory_limit(pid);
  return limit ? std::min(available, limit->room()) : available;
}

}  // namespace heapspy
