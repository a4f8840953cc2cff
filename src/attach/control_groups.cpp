#include "attach/control_groups.h"

#include <fmt/format.h>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {

std::vector<ControlGroup> parse_control_groups(std::string_view lines, const std::string& mount,
                                               std::string_view controller) {
  std::vector<ControlGroup> groups;
  for (std::string_view rest = lines; !rest.empty();) {
    std::string_view path = take_until(rest, '\n');
    take_until(path, ':');
    const std::string_view names = take_until(path, ':');
    bool has_controller = names.empty();
    for (std::string_view left = names; !left.empty();)
      has_controller |= take_until(left, ',') == controller;
    if (!has_controller) continue;
    // A group outside heapspy's own namespace starts with "/..", and is not under the mount.
    for (; !path.starts_with("/.."); path = path.substr(0, path.rfind('/'))) {
      groups.push_back({fmt::format("{}/{}{}", mount, names, path), !names.empty()});
      if (path.find('/') == std::string_view::npos) break;
    }
  }
  return groups;
}

std::vector<ControlGroup> list_control_groups(Pid pid, std::string_view controller) {
  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  return parse_control_groups(read_file(proc_path(tid, "cgroup")).value_or(""), "/sys/fs/cgroup",
                              controller);
}

}  // namespace heapspy
