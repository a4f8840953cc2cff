#include "attach/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "attach/follower.h"
#include "attach/procfs.h"
#include "attach/refusal.h"
#include "base/error.h"
#include "base/text.h"

namespace heapspy {
namespace {

// prlimit needs more privilege than this file does.
std::uint64_t soft_limit(Tid tid, std::string_view name) {
  const std::string text = read_file(proc_path(tid, "limits")).value_or("");
  const std::size_t line = text.find(name);
  std::string_view values =
      line == std::string::npos ? "" : trim(std::string_view(text).substr(line + name.size()));
  return parse_integer<std::uint64_t>(take_until(values, ' ')).value_or(~0ULL);
}

// struct pidfd_info, which is newer than the headers that heapspy is built with.
struct PidfdInfo {
  static constexpr std::uint64_t has_exit = 8;

  std::uint64_t mask = has_exit;
  std::array<std::uint32_t, 13> ids{};
  int exit_code = 0;
};

}  // namespace

Process::Process(Pid pid, Follower* follower) : pid_(pid), follower_(follower) {
  refuse_if_unfit(pid);
  const Tid tid = live_thread();
  memory_ = Descriptor::open(proc_path(tid, "mem"), O_RDWR);
  if (!memory_) refuse_with_cause(pid, tid, errno);
  handle_ = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, raw(pid), 0)));
  start_time_ = TaskStat::read(leader_of(pid)).value_or(TaskStat{}).start_time;
  main_stack_top_ = TaskStat::read(tid).value_or(TaskStat{}).stack_start;
}

Descriptor Process::open_root() const {
  return Descriptor::open(proc_path(live_thread(), "root"), O_PATH);
}

std::optional<MemoryUsage> Process::memory_usage() const {
  const auto status = TaskStatus::read(live_thread());
  if (!status || status->field("VmRSS").empty() || is_gone()) return std::nullopt;
  // The kernel may already be taking a killed process's pages away.
  if (status->has_signal("ShdPnd", SIGKILL)) return std::nullopt;
  const auto bytes = [&](std::string_view name) { return status->number(name) * 1024; };
  return MemoryUsage{.resident = bytes("VmRSS"),
                     .shared = bytes("RssShmem"),
                     .anonymous = bytes("RssAnon") + bytes("VmSwap"),
                     .data = bytes("VmData"),
                     .high_water = bytes("VmHWM"),
                     .files = bytes("RssFile")};
}

std::optional<Seconds> Process::processor_time() const {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(raw(pid_), &clock) != 0 || clock_gettime(clock, &time) != 0) return {};
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Tid Process::live_thread() const {
  return find_live_thread(pid_).value_or(leader_of(pid_));
}

bool Process::can_open_descriptor() const {
  const std::uint64_t limit = soft_limit(live_thread(), "Max open files");
  const auto counts = [limit](int number) { return std::cmp_less(number, limit); };
  return std::cmp_less(std::ranges::count_if(list_descriptors(live_thread()), counts), limit);
}

bool Process::can_map(std::uint64_t size) const {
  const auto status = TaskStatus::read(live_thread());
  return !status ||
         status->number("VmSize") * 1024 + size <= soft_limit(live_thread(), "Max address space");
}

bool Process::has_shadow_stack() const {
  const Tid tid = live_thread();
  const auto status = TaskStatus::read(tid);
  if (status && status->field("x86_Thread_features").find("shstk") != std::string_view::npos)
    return true;
  // A new program is attached to before its loader turns the shadow stack on, as this asks it to.
  const std::string tunables = read_environment_variable(tid, "GLIBC_TUNABLES");
  return follower_ != nullptr && follower_->is_held() &&
         (tunables.find("=SHSTK") != std::string::npos ||
          tunables.find(",SHSTK") != std::string::npos);
}

bool Process::is_gone() const {
  // A dead address space reads as end of file; an unmapped address in a live one is an error.
  char byte = 0;
  return pread(memory_.get(), &byte, 1, 0) == 0;
}

std::optional<ProcessEnd> Process::end() const {
  if (!is_gone()) return std::nullopt;
  const auto stat = TaskStat::read(leader_of(pid_));
  const bool runs_on = stat && stat->start_time == start_time_ && find_live_thread(pid_);
  return runs_on ? ProcessEnd::exec : ProcessEnd::exited;
}

std::optional<int> Process::fatal_signal() const {
  const auto signal = ending_signal();
  return signal != 0 ? signal : std::nullopt;
}

std::optional<int> Process::ending_signal() const {
  if (const auto exit = follower_ != nullptr ? follower_->exit() : std::nullopt)
    return exit->signal;
  // Its memory goes a moment before it becomes a zombie.
  for (const Deadline deadline(Seconds(0.5)); !deadline.passed() && end() == ProcessEnd::exited;
       nap(Seconds(0.001))) {
    const auto status = TaskStatus::read(leader_of(pid_));
    const auto stat = TaskStat::read(leader_of(pid_));
    std::optional<int> signal;
    if (status && stat && stat->start_time == start_time_) {
      if (!status->has_exited()) continue;
      signal = stat->exit_signal;
    } else if (PidfdInfo info; ioctl(handle_.get(), _IOWR(0xff, 11, PidfdInfo), &info) == 0 &&
                               (info.mask & PidfdInfo::has_exit) != 0) {
      signal = WTERMSIG(info.exit_code);
    }
    return signal;
  }
  return std::nullopt;
}

std::size_t Process::read_some(Address address, std::span<std::byte> into) const {
  const ssize_t count =
      pread(memory_.get(), into.data(), into.size(), static_cast<off_t>(address.value()));
  return count > 0 ? count : 0;
}

bool Process::try_write(Address address, ByteView bytes) const {
  return pwrite(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address.value())) ==
         std::ssize(bytes);
}

void Process::write(Address address, ByteView bytes) const {
  if (try_write(address, bytes)) return;
  const int code = errno;
  if (is_gone()) throw TargetGone();
  throw TargetError(fmt::format("cannot write to process {} at {:#x}: {}", raw(pid_),
                                address.value(), errno_text(code)),
                    "", code);
}

Descriptor Process::open_mapped_file(const Mapping& mapping) const {
  const Tid tid = live_thread();
  // map_files is always right, and needs more privilege than ptrace does.
  const std::string by_range =
      fmt::format("map_files/{:x}-{:x}", mapping.range.start.value(), mapping.range.end.value());
  if (Descriptor file = Descriptor::open_regular(proc_path(tid, by_range), O_RDONLY)) return file;

  for (const std::string& path :
       {proc_path(tid, "root" + mapping.path), proc_path(tid, "exe"), mapping.path}) {
    Descriptor file = Descriptor::open_regular(path, O_RDONLY);
    // Device numbers are no help: on overlayfs and btrfs, maps and stat disagree about them.
    struct stat status{};
    if (file && fstat(file.get(), &status) == 0 && status.st_ino == mapping.inode) return file;
  }
  return {};
}

}  // namespace heapspy
