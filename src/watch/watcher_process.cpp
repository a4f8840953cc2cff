#include "watch/watcher_process.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "report/json_reader.h"
#include "report/json_writer.h"
#include "watch/console.h"
#include "watch/signals.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

constexpr int refused = 3;

}  // namespace

WatcherProcess::WatcherProcess(const WatchOptions& options)
    : result_(memfd_create("report", MFD_CLOEXEC)),
      child_([&, parent = Pid{getpid()}] { return work(options, parent); }) {
  attached_.input = {};
}

int WatcherProcess::work(const WatchOptions& options, Pid parent) {
  // Out of the terminal's process group, it hears of Ctrl-C only from its parent.
  setpgid(0, 0);
  take_over_signals();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != raw(parent)) return refused;
  try {
    Console console(Console::Voice::silent);
    const Report report = watch(options, console, [this] { attached_.input.write_all("x"); });
    std::string json;
    write_json(report, [&](std::string_view piece) { json += piece; });
    return result_.write_all(json) ? 0 : 1;
  } catch (const std::exception& error) {
    result_.write_all(error.what());
    return refused;
  }
}

bool WatcherProcess::await_attach() const {
  char byte = 0;
  ssize_t count = 0;
  while ((count = read(attached_.output.get(), &byte, 1)) < 0 && errno == EINTR) continue;
  return count == 1;
}

void WatcherProcess::ask_to_finish() const {
  child_.send(SIGTERM);
}

std::optional<WatcherProcess::Outcome> WatcherProcess::take_outcome() {
  const auto status = child_.exit_status();
  if (!status) return std::nullopt;
  const std::string path = fmt::format("/proc/self/fd/{}", result_.get());
  if (*status == 0) return read_json_file(path);
  if (*status == refused) return read_file(path).value_or("");
  return fmt::format("its watcher ended with status {}; `heapspy clean` removes what that left",
                     *status);
}

}  // namespace heapspy
