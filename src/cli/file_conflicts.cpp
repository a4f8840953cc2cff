#include "file_conflicts.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>

#include "attach/memory_map.h"
#include "attach/procfs.h"
#include "base/text.h"

namespace heapspy {
namespace {

// As execvp finds it.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* const folders = std::getenv("PATH");
  for (std::string_view rest = folders != nullptr ? folders : "/bin:/usr/bin"; !rest.empty();) {
    std::string path = std::filesystem::path(take_until(rest, ':')) / name;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return name;
}

}  // namespace

void FileConflicts::check(const std::optional<struct stat>& file, Streams streams,
                          std::string_view why) const {
  for (const OutputFile& output : outputs_) {
    if (file && output.existing_file() == FileId::of(*file) &&
        (streams == Streams::refused || !output.is_stream()))
      output.fail(why);
  }
}

void FileConflicts::check_input(const std::string& path) const {
  if (path == "-") {
    check(status_of(STDIN_FILENO), Streams::refused, "it is also the standard input");
  } else {
    check(status_of(path), Streams::refused, fmt::format("it is also the input '{}'", path));
  }
}

void FileConflicts::check_program(std::span<const std::string> command) const {
  check(status_of(find_program(command.front())), Streams::refused, "it is the program to run");
  check(status_of(STDIN_FILENO), Streams::allowed, "it is the program's standard input");
  for (const std::string& argument : command.subspan(1)) {
    const auto file = status_of(argument);
    if (file && file->st_size > 0)
      check(file, Streams::allowed, "it is also an argument of the program");
  }
}

void FileConflicts::check_process(Pid pid, bool with_descendants) const {
  if (std::ranges::none_of(outputs_, [](const auto& each) { return bool(each.existing_file()); }))
    return;
  std::multimap<Pid, Pid> children;
  for (const Pid other : with_descendants ? list_processes() : std::vector<Pid>())
    children.emplace(TaskStat::read(leader_of(other)).value_or(TaskStat{}).parent, other);
  for (std::vector family = {pid}; !family.empty();) {
    const Pid member = family.back();
    family.pop_back();
    if (raw(member) != getpid()) check_files_of(member);
    while (const auto child = children.extract(member)) family.push_back(child.mapped());
  }
}

void FileConflicts::check_files_of(Pid pid) const {
  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  const std::string is_mapped = fmt::format("process {} has it mapped", raw(pid));
  std::set<std::string> seen;
  for (const Mapping& mapping : read_memory_map(pid)) {
    if (mapping.inode == 0 || !seen.insert(mapping.path).second) continue;
    // The path is from the root of a container, but from heapspy's root for a chroot. A file that
    // has lost this name, and has another, is found only in map_files, which needs root.
    const std::string entry =
        fmt::format("map_files/{:x}-{:x}", mapping.range.start.value(), mapping.range.end.value());
    auto file = status_of(proc_path(tid, entry));
    if (!file) file = status_of(proc_path(tid, "root") + mapping.path);
    if (!file) file = status_of(mapping.path);
    check(file, Streams::refused, is_mapped);
  }
  const std::string is_open = fmt::format("process {} has it open", raw(pid));
  for (const int number : list_descriptors(tid))
    check(status_of(proc_path(tid, fmt::format("fd/{}", number))), Streams::allowed, is_open);
}

}  // namespace heapspy
