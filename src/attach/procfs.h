#pragma once

// Facts about processes and threads, from /proc. Each is empty if the task has gone.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attach/system_calls.h"
#include "base/address.h"
#include "base/clock.h"
#include "base/ids.h"

namespace heapspy {

// /proc/TID works for any thread, though only leaders are listed.
std::string proc_path(Tid tid, std::string_view file);

// /proc/TID/status.
class TaskStatus {
 public:
  explicit TaskStatus(std::string text) : text_(std::move(text)) {}
  static std::optional<TaskStatus> read(Tid tid);

  std::string_view field(std::string_view name) const;
  // The field's first number, or 0.
  std::uint64_t number(std::string_view name, int base = 10) const;
  bool has_exited() const;
  bool is_running() const { return field("State").starts_with('R'); }
  bool is_stopped_by_tracer() const { return field("State").starts_with('t'); }
  bool is_asleep() const { return field("State").starts_with('S'); }
  // How often the thread has gone to sleep. One that wakes and sleeps again adds to this.
  std::uint64_t sleeps() const { return number("voluntary_ctxt_switches"); }
  // Whether a mask of signals, such as SigBlk, has this one.
  bool has_signal(std::string_view mask, int signal) const;
  // The thread's id as it sees it, in its own namespace.
  std::optional<std::uint32_t> inner_id() const;

 private:
  std::string text_;
};

// /proc/TID/stat.
struct TaskStat {
  Pid parent{};
  bool is_kernel_thread = false;
  // A thread that the kernel runs inside a process, as for io_uring. It never enters user space.
  bool is_kernel_worker = false;
  bool is_exiting = false;
  bool has_called_exec = false;  // Since its fork.
  int exit_signal = 0;           // The one that has ended a zombie.
  std::uint64_t start_time = 0;
  std::uint64_t minor_faults = 0;
  Address stack_start;  // Above every frame of the main thread.

  static std::optional<TaskStat> parse(std::string_view text);
  static std::optional<TaskStat> read(Tid tid);
};

// /proc/TID/schedstat. It is all 0 if the kernel keeps none.
struct ThreadActivity {
  Seconds run_time{};
  std::uint64_t turns = 0;  // On a processor.

  static ThreadActivity read(Tid tid);
};

// Of all its threads.
std::uint64_t read_minor_faults(Pid pid);

std::vector<Pid> list_processes();
std::vector<Tid> list_threads(Pid pid);

std::vector<int> list_descriptors(Tid tid);

// Also if it has been collected.
bool has_exited(Tid tid);
// Whether delivering the signal would end its process.
bool would_die_of(Tid tid, int signal);
// Whether the kernel would discard the signal, if the thread were not traced.
bool ignores_signal(Tid tid, int signal);

// The leader, unless it has exited: then its /proc entry has no memory, maps or files.
std::optional<Tid> find_live_thread(Pid pid);

std::vector<std::string> read_command(Pid pid);
// The value that a variable had when the program started.
std::string read_environment_variable(Tid tid, std::string_view name);
std::string read_directory(Pid pid);
// Since the epoch.
Seconds read_start_time(Pid pid);
// Text that no other process has, on this machine or another, and that is the same from inside its
// container as from outside.
std::string read_instance(Pid pid);

bool has_children(Tid tid);
// The words that the process has given epoll to hand back with events. They are often pointers.
std::vector<std::uint64_t> read_epoll_data(Tid tid, int descriptor);
std::vector<int> list_epoll_descriptors(Tid tid);

struct BlockedCall : SystemCall {
  Address pc;  // Where it will return to.
};
// The system call in which a thread is blocked, if it is.
BlockedCall blocking_call_of(Tid tid);

}  // namespace heapspy
