#include "serve/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <fmt/format.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "report/formats.h"
#include "report/json_writer.h"
#include "serve/metrics.h"

namespace heapspy {
namespace {

Descriptor open_front_program() {
  std::error_code unknown;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/exe", unknown).replace_filename("heapspy-http");
  Descriptor program = Descriptor::open(path, O_PATH);
  if (!program) throw UsageError(fmt::format("--serve needs '{}': {}", path, errno_text(errno)));
  return program;
}

// In the order of Content.
constexpr std::array page_writers = {write_html, write_metrics, write_current_pprof, write_json};

void empty(const Descriptor& file) {
  if (ftruncate(file.get(), 0) == 0) lseek(file.get(), 0, SEEK_SET);
}

}  // namespace

Server::Server(Endpoint address, ReportFeed::Prepare prepare, Console& console)
    : prepare_(std::move(prepare)), console_(console), body_(memfd_create("page", MFD_CLOEXEC)) {
  constexpr Seconds patience{30};
  const Descriptor program = open_front_program();
  const Descriptor listener = address.listen(patience);
  front_.emplace([&] { return become_front(program, listener); });
  requests_.input = {};
  char byte = 0;
  if (read(requests_.output.get(), &byte, 1) != 1)
    throw UsageError("--serve needs heapspy-http, which did not start");
  console.say("serving on http://" + address.text() + "/");
}

int Server::become_front(const Descriptor& program, const Descriptor& listener) const {
  setpgid(0, 0);  // Ctrl-C is for its parent.
  // Each is first moved out of the way of the others' places.
  const auto moved = [](const Descriptor& file) {
    return fcntl(file.get(), F_DUPFD_CLOEXEC, FrontProtocol::body + 1);
  };
  const int executable = moved(program);
  int place = FrontProtocol::listener;
  for (const int file :
       {moved(listener), moved(requests_.input), moved(answers_.output), moved(body_)})
    dup2(file, place++);
  std::string name = "heapspy-http";
  const std::array<char*, 2> words = {name.data(), nullptr};
  return fexecve(executable, words.data(), environ);
}

void Server::take_turn(RunningWatch& watch) {
  if (job_) {
    if (const auto outcome = job_->poll()) answer(*outcome);
    return;
  }
  pollfd request{.fd = requests_.output.get(), .events = POLLIN};
  if (!front_ || !next_job_.passed() || poll(&request, 1, 0) != 1) return;
  std::uint8_t page = 0;
  if (read(request.fd, &page, 1) == 1 && page < page_writers.size()) {
    start_page(Content{page}, watch);
  } else {
    console_.say("the HTTP server has ended; the watch goes on");
    end();
  }
}

void Server::start_page(Content content, RunningWatch& watch) {
  empty(body_);
  making_ = Stopwatch();
  try {
    job_.emplace([&] {
      Report report = watch.report_so_far(Detail::every_site);
      prepare_(report);
      std::string text;
      page_writers.at(raw(content))(report, [&](std::string_view piece) { text += piece; });
      if (!body_.write_all(text)) throw std::runtime_error("there is no memory for the page");
      return "";
    });
  } catch (const std::runtime_error& error) {
    answer({false, error.what()});
  }
}

void Server::answer(const BackgroundJob::Outcome& outcome) {
  if (!outcome.succeeded) {
    empty(body_);
    body_.write_all("There is no report now: " + outcome.text);
  }
  answers_.input.write_all(
      {outcome.succeeded ? &FrontProtocol::is_page : &FrontProtocol::is_error, 1});
  job_.reset();
  // However often it is asked, it takes at most half of one processor.
  next_job_ = Deadline(making_.elapsed());
}

void Server::end() {
  job_.reset();
  if (!front_) return;
  // Trap breakpoints collect every child, so one that has ended may have given up its pid.
  pollfd pipe{.fd = requests_.output.get()};
  // Without the right to signal another user, it ends with heapspy instead.
  if (poll(&pipe, 1, 0) == 0 && kill(raw(front_->pid()), SIGKILL) == 0) front_->collect();
  front_.reset();
}

}  // namespace heapspy
