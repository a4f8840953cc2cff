#include "attach/memory_groups.h"

#include <fmt/format.h>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {

std::vector<MemoryGroup> parse_memory_groups(std::string_view lines, const std::string& mount) {
  std::vector<MemoryGroup> groups;
  for (std::string_view rest = lines; !rest.empty();) {
    std::string_view path = take_until(rest, '\n');
    take_until(path, ':');
    const std::string_view controller = take_until(path, ':');
    if (!controller.empty() && controller != "memory") continue;
    // A group outside heapspy's own namespace starts with "/..", and is not under the mount.
    for (; !path.starts_with("/.."); path = path.substr(0, path.rfind('/'))) {
      groups.push_back({fmt::format("{}/{}{}", mount, controller, path), !controller.empty()});
      if (path.find('/') == std::string_view::npos) break;
    }
  }
  return groups;
}

std::vector<MemoryGroup> list_memory_groups(Pid pid) {
  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  return parse_memory_groups(read_file(proc_path(tid, "cgroup")).value_or(""), "/sys/fs/cgroup");
}

}  // namespace heapspy
