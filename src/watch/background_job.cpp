#include "watch/background_job.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>

#include "base/clock.h"

namespace heapspy {

BackgroundJob::BackgroundJob(const std::function<std::string()>& work)
    : result_(memfd_create("result", MFD_CLOEXEC)), child_([&] { return run(work); }) {
  alive_.input = {};
}

int BackgroundJob::run(const std::function<std::string()>& work) const {
  constexpr int politely = 10;
  [[maybe_unused]] const int niceness = nice(politely);
  try {
    result_.write_all(work() + "+");
  } catch (const std::exception& error) {
    result_.write_all(std::string(error.what()) + "-");
  }
  return 0;
}

bool BackgroundJob::await_end(int milliseconds) const {
  pollfd pipe{.fd = alive_.output.get(), .events = POLLIN};
  return ::poll(&pipe, 1, milliseconds) == 1;
}

BackgroundJob::~BackgroundJob() {
  if (!await_end(0)) child_.send(SIGTERM);
  while (!await_end(-1)) continue;
  child_.collect();
}

std::optional<BackgroundJob::Outcome> BackgroundJob::poll() {
  if (!await_end(0)) return std::nullopt;
  std::string text = read_file(fmt::format("/proc/self/fd/{}", result_.get())).value_or("");
  if (text.empty()) return Outcome{false, "it was killed"};
  const bool succeeded = text.back() == '+';
  text.pop_back();
  return Outcome{succeeded, std::move(text)};
}

}  // namespace heapspy
