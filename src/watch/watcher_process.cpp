#include "watch/watcher_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "report/json_reader.h"
#include "report/json_writer.h"
#include "watch/console.h"
#include "watch/report_saver.h"
#include "watch/signals.h"
#include "watch/watch.h"

namespace heapspy {
namespace {

constexpr int refused = 3;

class AttachNotice final : public Spectator {
 public:
  explicit AttachNotice(const Descriptor& pipe) : pipe_(pipe) {}
  void begin() override { pipe_.write_all("x"); }
  void take_turn(RunningWatch& /*watch*/) override {}

 private:
  const Descriptor& pipe_;
};

std::string path_of(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

bool store(const Report& report, const Descriptor& file) {
  return Descriptor::open(path_of(file), O_WRONLY | O_TRUNC).write_all(to_json(report));
}

}  // namespace

WatcherProcess::WatcherProcess(const WatchOptions& options)
    : result_(memfd_create("report", MFD_CLOEXEC)),
      interim_(memfd_create("interim", MFD_CLOEXEC)),
      child_([&, parent = Pid{getpid()}] { return work(options, parent); }) {
  news_.input = {};
}

int WatcherProcess::work(const WatchOptions& options, Pid parent) {
  // Out of the terminal's process group, it hears of Ctrl-C only from its parent.
  setpgid(0, 0);
  take_over_signals();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != raw(parent)) return refused;
  try {
    Console console(Console::Voice::silent);
    AttachNotice notice(news_.input);
    ReportSaver saver(
        [this](const Report& report) {
          store(report, interim_);
          news_.input.write_all("x");
          return "";
        },
        std::nullopt, console);
    return store(watch(options, console, std::array<Spectator*, 2>{&notice, &saver}), result_) ? 0
                                                                                               : 1;
  } catch (const std::exception& error) {
    result_.write_all(error.what());
    return refused;
  }
}

bool WatcherProcess::await_attach() const {
  return await_news();
}

void WatcherProcess::ask_for_report() const {
  child_.send(SIGUSR1);
}

std::optional<Report> WatcherProcess::await_report() const {
  return await_news() ? std::optional(read_json_file(path_of(interim_))) : std::nullopt;
}

bool WatcherProcess::await_news() const {
  char byte = 0;
  ssize_t count = 0;
  while ((count = read(news_.output.get(), &byte, 1)) < 0 && errno == EINTR) continue;
  return count == 1;
}

void WatcherProcess::ask_to_finish() const {
  child_.send(SIGTERM);
}

std::optional<WatcherProcess::Outcome> WatcherProcess::take_outcome() {
  const auto status = child_.exit_status();
  if (!status) return std::nullopt;
  const std::string path = path_of(result_);
  if (*status == 0) return read_json_file(path);
  if (*status == refused) return read_file(path).value_or("");
  return fmt::format("its watcher ended with status {}; `heapspy clean` removes what that left",
                     *status);
}

}  // namespace heapspy
