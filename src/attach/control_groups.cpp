#include "attach/control_groups.h"

#include <array>
#include <map>
#include <optional>

#include "attach/procfs.h"
#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

bool lists(std::string_view names, std::string_view controller) {
  while (!names.empty()) {
    if (take_until(names, ',') == controller) return true;
  }
  return false;
}

struct GroupMount {
  std::string folder;
  std::string_view path;  // Of a group, from the one that is mounted there.
};

std::optional<std::string_view> path_below(std::string_view top, std::string_view group) {
  if (top == group) return "";
  if (top == "/") top = "";
  if (!group.starts_with(top)) return std::nullopt;
  group.remove_prefix(top.size());
  // A group outside heapspy's own namespace starts with "/..".
  return group.starts_with('/') && !group.starts_with("/..") ? std::optional(group) : std::nullopt;
}

// The first mount that shows the group.
std::optional<GroupMount> find_mount(std::span<const MountTable> tables, std::string_view group,
                                     bool is_version_1, std::string_view controller) {
  for (const MountTable& table : tables) {
    std::map<std::string_view, std::optional<std::string_view>> paths;
    for (std::string_view rest = table.lines; !rest.empty();) {
      std::string_view line = take_until(rest, '\n');
      if (line.find(is_version_1 ? " - cgroup " : " - cgroup2 ") == std::string_view::npos ||
          (is_version_1 && !lists(line.substr(line.rfind(' ') + 1), controller)))
        continue;
      for (int field = 0; field < 3; ++field) take_until(line, ' ');
      const std::string_view top = take_until(line, ' ');
      // Of two mounts at one place, the later hides the earlier.
      paths[take_until(line, ' ')] = path_below(top, group);
    }
    for (const auto& [point, path] : paths) {
      if (path) return GroupMount{table.root + std::string(point), *path};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<ControlGroup> parse_control_groups(std::string_view lines, std::string_view controller,
                                               std::span<const MountTable> tables) {
  std::vector<ControlGroup> groups;
  while (!lines.empty()) {
    std::string_view group = take_until(lines, '\n');
    take_until(group, ':');
    const std::string_view names = take_until(group, ':');
    if (!names.empty() && !lists(names, controller)) continue;
    const auto mount = find_mount(tables, group, !names.empty(), controller);
    if (!mount) continue;
    for (std::string_view path = mount->path;; path = path.substr(0, path.rfind('/'))) {
      groups.push_back({mount->folder + std::string(path), !names.empty()});
      if (path.empty()) break;
    }
  }
  return groups;
}

std::vector<ControlGroup> list_control_groups(Pid pid, std::string_view controller) {
  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  const std::string lines = read_file(proc_path(tid, "cgroup")).value_or("");
  const std::array tables = {
      MountTable{read_file("/proc/self/mountinfo").value_or("")},
      MountTable{read_file(proc_path(tid, "mountinfo")).value_or(""), proc_path(tid, "root")}};
  return parse_control_groups(lines, controller, tables);
}

Freezer read_freezer(Pid pid) {
  for (const ControlGroup& group : list_control_groups(pid, "freezer")) {
    const std::string state =
        read_file(group.folder + (group.is_version_1 ? "/freezer.state" : "/cgroup.events"))
            .value_or("");
    if (state.find(group.is_version_1 ? "FR" : "frozen 1") != std::string::npos)
      return group.is_version_1 ? Freezer::frozen_v1 : Freezer::frozen_v2;
  }
  return Freezer::thawed;
}

}  // namespace heapspy
