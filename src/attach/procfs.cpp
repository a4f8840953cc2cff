#include "attach/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <memory>

#include "base/descriptor.h"
#include "base/text.h"

namespace heapspy {
namespace {

template <typename Id>
std::vector<Id> list_numbered(const std::string& directory) {
  std::vector<Id> ids;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  if (!listing) return ids;
  while (const dirent* entry = readdir(listing.get())) {
    if (const auto id = parse_integer<int>(entry->d_name)) ids.push_back(Id{*id});
  }
  return ids;
}

}  // namespace

std::string proc_path(Tid tid, std::string_view file) {
  return fmt::format("/proc/{}/{}", raw(tid), file);
}

std::optional<TaskStatus> TaskStatus::read(Tid tid) {
  auto text = read_file(proc_path(tid, "status"));
  return text ? std::optional(TaskStatus(std::move(*text))) : std::nullopt;
}

std::string_view TaskStatus::field(std::string_view name) const {
  for (std::string_view rest = text_; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    if (take_until(line, ':') == name) return trim(line);
  }
  return {};
}

std::uint64_t TaskStatus::number(std::string_view name, int base) const {
  const std::string_view value = field(name);
  return parse_integer<std::uint64_t>(value.substr(0, value.find_first_of(" \t")), base)
      .value_or(0);
}

bool TaskStatus::has_exited() const {
  const std::string_view state = field("State");
  return state.starts_with('Z') || state.starts_with('X');
}

bool TaskStatus::has_signal(std::string_view mask, int signal) const {
  return (number(mask, 16) >> (signal - 1) & 1) != 0;
}

std::optional<std::uint32_t> TaskStatus::inner_id() const {
  // A kernel without namespaces has only the one.
  const std::string_view ids = field(field("NSpid").empty() ? "Pid" : "NSpid");
  return parse_integer<std::uint32_t>(ids.substr(ids.rfind('\t') + 1));
}

std::optional<TaskStat> TaskStat::parse(std::string_view text) {
  // The command name, in brackets, may hold anything. Fields are numbered as in proc(5).
  const std::size_t name_end = text.rfind(") ");
  if (name_end == std::string_view::npos) return std::nullopt;
  text = trim(text.substr(name_end + 2));

  constexpr std::uint64_t pf_exiting = 0x4;
  constexpr std::uint64_t pf_forknoexec = 0x40;
  constexpr std::uint64_t pf_kthread = 0x00200000;
  // PF_IO_WORKER and PF_USER_WORKER. Old kernels gave these bits other meanings, so the signal mask
  // has to agree: such a thread blocks all that it can.
  constexpr std::uint64_t pf_worker = 0x10 | 0x4000;
  constexpr std::uint64_t all_blocked = 0x7ffbfeff;
  std::uint64_t flags = 0;
  TaskStat stat;
  for (int field = 3; !text.empty(); ++field) {
    const std::string_view digits = take_until(text, ' ');
    const auto value = parse_integer<std::uint64_t>(digits).value_or(0);
    if (field == 4) stat.parent = Pid{static_cast<int>(value)};
    if (field == 9) flags = value;
    if (field == 10) stat.minor_faults = value;
    if (field == 22) stat.start_time = value;
    if (field == 28) stat.stack_start = Address(value);
    if (field == 32) stat.is_kernel_worker = (flags & pf_worker) != 0 && value == all_blocked;
    if (field == 52) stat.exit_signal = static_cast<int>(value & 0x7f);
  }
  stat.is_kernel_thread = (flags & pf_kthread) != 0;
  stat.is_exiting = (flags & pf_exiting) != 0;
  stat.has_called_exec = (flags & pf_forknoexec) == 0;
  return stat;
}

std::uint64_t read_minor_faults(Pid pid) {
  const auto stat = TaskStat::parse(read_file(proc_path(leader_of(pid), "stat")).value_or(""));
  return stat ? stat->minor_faults : 0;
}

std::optional<TaskStat> TaskStat::read(Tid tid) {
  // The copy under task/ does not add up the times of every thread.
  const auto text = read_file(proc_path(tid, fmt::format("task/{}/stat", raw(tid))));
  return text ? parse(*text) : std::nullopt;
}

ThreadActivity ThreadActivity::read(Tid tid) {
  const std::string text = read_file(proc_path(tid, "schedstat")).value_or("");
  std::string_view rest = trim(text);
  const auto next = [&] { return parse_integer<std::uint64_t>(take_until(rest, ' ')).value_or(0); };
  const std::chrono::nanoseconds run_time(next());
  next();
  return {run_time, next()};
}

std::vector<Pid> list_processes() {
  return list_numbered<Pid>("/proc");
}

std::vector<Tid> list_threads(Pid pid) {
  return list_numbered<Tid>(proc_path(leader_of(pid), "task"));
}

std::vector<int> list_descriptors(Tid tid) {
  return list_numbered<int>(proc_path(tid, "fd"));
}

bool has_exited(Tid tid) {
  const auto status = TaskStatus::read(tid);
  return !status || status->has_exited();
}

bool would_die_of(Tid tid, int signal) {
  constexpr std::array harmless = {SIGCHLD, SIGCONT, SIGURG,  SIGWINCH,
                                   SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
  if (std::ranges::find(harmless, signal) != harmless.end()) return false;
  const auto status = TaskStatus::read(tid);
  return status && !status->has_signal("SigCgt", signal) && !status->has_signal("SigIgn", signal);
}

bool ignores_signal(Tid tid, int signal) {
  const bool is_ignored_by_default =
      signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;
  const auto status = TaskStatus::read(tid);
  return status && (status->has_signal("SigIgn", signal) ||
                    (is_ignored_by_default && !status->has_signal("SigCgt", signal)));
}

std::optional<Tid> find_live_thread(Pid pid) {
  const auto has_memory = [](Tid tid) {
    const auto status = TaskStatus::read(tid);
    return status && !status->field("VmSize").empty();
  };
  if (has_memory(leader_of(pid))) return leader_of(pid);
  for (const Tid tid : list_threads(pid)) {
    if (has_memory(tid)) return tid;
  }
  return std::nullopt;
}

BlockedCall blocking_call_of(Tid tid) {
  const std::string text = read_file(proc_path(tid, "syscall")).value_or("");
  std::string_view fields = trim(text);
  const auto next_word = [&fields] {
    take_until(fields, 'x');
    return parse_integer<std::uint64_t>(take_until(fields, ' '), 16).value_or(0);
  };
  BlockedCall call{{parse_integer<long>(take_until(fields, ' ')).value_or(-1)}};
  for (std::uint64_t& argument : call.arguments) argument = next_word();
  next_word();  // The stack pointer.
  call.pc = Address(next_word());
  return call;
}

std::vector<std::string> read_command(Pid pid) {
  const Tid tid = find_live_thread(pid).value_or(leader_of(pid));
  const std::string text = read_file(proc_path(tid, "cmdline")).value_or("");
  std::vector<std::string> words;
  for (std::string_view rest = text; !rest.empty();) words.emplace_back(take_until(rest, '\0'));
  // Servers that set their title pad it with zeros.
  while (!words.empty() && words.back().empty()) words.pop_back();
  return words;
}

std::string read_environment_variable(Tid tid, std::string_view name) {
  const std::string text = read_file(proc_path(tid, "environ")).value_or("");
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view entry = take_until(rest, '\0');
    if (take_until(entry, '=') == name) return std::string(entry);
  }
  return "";
}

std::string read_directory(Pid pid) {
  std::error_code unknown;
  return std::filesystem::read_symlink(proc_path(leader_of(pid), "cwd"), unknown);
}

Seconds read_start_time(Pid pid) {
  const auto stat = TaskStat::read(leader_of(pid));
  timespec uptime{};
  if (!stat || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return {};
  return std::chrono::system_clock::now().time_since_epoch() - std::chrono::seconds(uptime.tv_sec) -
         std::chrono::nanoseconds(uptime.tv_nsec) +
         Seconds(static_cast<double>(stat->start_time) / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

// Containers can start in the same tick, with the same pids, but not in the same namespace.
std::string read_instance(Pid pid) {
  const Tid leader = leader_of(pid);
  const auto boot = read_file("/proc/sys/kernel/random/boot_id");
  const auto stat = TaskStat::read(leader);
  const auto status = TaskStatus::read(leader);
  if (!boot || !stat || !status) return "";
  std::error_code unknown;
  const std::string space = std::filesystem::read_symlink(proc_path(leader, "ns/pid"), unknown);
  return fmt::format("{}/{}/{}/{}", boot->substr(0, boot->find('\n')), space,
                     status->inner_id().value_or(raw(pid)), stat->start_time);
}

bool has_children(Tid tid) {
  const Descriptor list =
      Descriptor::open(proc_path(tid, fmt::format("task/{}/children", raw(tid))), O_RDONLY);
  char first = 0;
  return read(list.get(), &first, 1) == 1;
}

std::vector<int> list_epoll_descriptors(Tid tid) {
  std::vector<int> descriptors = list_descriptors(tid);
  std::erase_if(descriptors, [tid](int number) {
    std::error_code gone;
    return std::filesystem::read_symlink(proc_path(tid, fmt::format("fd/{}", number)), gone) !=
           "anon_inode:[eventpoll]";
  });
  return descriptors;
}

std::vector<std::uint64_t> read_epoll_data(Tid tid, int descriptor) {
  constexpr std::string_view label = "data:";
  const std::string text =
      read_file(proc_path(tid, fmt::format("fdinfo/{}", descriptor))).value_or("");
  std::vector<std::uint64_t> words;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    const std::size_t start = line.find(label);
    if (start == std::string_view::npos) continue;
    std::string_view digits = trim(line.substr(start + label.size()));
    words.push_back(parse_integer<std::uint64_t>(take_until(digits, ' '), 16).value_or(0));
  }
  return words;
}

}  // namespace heapspy
