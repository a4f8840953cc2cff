#include "serve/server.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "report/json_writer.h"
#include "report/render/formats.h"
#include "report/render/page_data.h"
#include "serve/front/protocol.h"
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

void write_content(Content content, const Report& report, PageUpdates updates,
                   const Writer& write) {
  switch (content) {
    case Content::html:
      return write_page(report, updates, write);
    case Content::metrics:
      return write_metrics(report, write);
    case Content::pprof:
      return write_current_pprof(report, write);
    case Content::json:
      return write_json(report, write);
    case Content::page_data:
      return write_page_data(report, updates, write);
  }
}

bool send_content(const Channel& front, std::uint8_t topic, const Report& report,
                  PageUpdates updates) {
  std::string text;
  write_content(Content{topic}, report, updates, [&](std::string_view piece) { text += piece; });
  return front.send(Message::Kind::answer, text, topic);
}

[[noreturn]] void become_front(const Descriptor& program, const Descriptor& listener,
                               const Channel& channel) {
  setpgid(0, 0);  // Ctrl-C is for its parent.
  // Each is first moved out of the way of the others' places.
  const auto moved = [](const Descriptor& file) {
    return fcntl(file.get(), F_DUPFD_CLOEXEC, front_channel + 1);
  };
  const int executable = moved(program);
  const int socket = moved(channel.socket());
  dup2(moved(listener), front_listener);
  dup2(socket, front_channel);
  std::string name = "heapspy-http";
  const std::array<char*, 2> words = {name.data(), nullptr};
  _exit(fexecve(executable, words.data(), environ));
}

}  // namespace

Server::Server(Endpoint address, EventLoop& loop) : loop_(loop), program_(open_front_program()) {
  constexpr Seconds patience{30};
  listener_ = address.listen(patience);
  start_front();
  const auto first = front_.value().poll(patience);
  if (!first || first->kind != Message::Kind::ready)
    throw UsageError("--serve needs heapspy-http, which did not start");
  loop.console().say("serving on http://" + address.text() + "/");
}

void Server::start_front() {
  constexpr Seconds shortest_life{2};
  next_start_ = Deadline(shortest_life);
  front_.emplace(loop_.collect(), [&](Channel& channel) -> std::string {
    become_front(program_, listener_, channel);
  });
  front_->channel().ignore_texts();
}

void Server::restart_front() {
  try {
    if (next_start_.passed()) start_front();
  } catch (const TargetError& error) {
    loop_.console().say(error.what());
  }
}

void Server::take_turn(WatchSource& /*source*/) {
  if (!front_) return restart_front();
  const auto message = is_making_page_ ? std::nullopt : front_->poll();
  if (!message || message->kind == Message::Kind::ready) return;
  if (message->kind == Message::Kind::request) return schedule_page(message->topic);
  loop_.console().say("the HTTP server has ended; starting it again");
  front_.reset();
}

// The front is not replaced until the job is done.
void Server::schedule_page(std::uint8_t topic) {
  is_making_page_ = true;
  const Channel& front = front_.value().channel();
  const auto send_page = [&front, topic](Report& report) {
    if (!send_content(front, topic, report, PageUpdates::follow))
      throw std::runtime_error("there is no memory for the page");
    return "";
  };
  loop_.schedule({.use = send_page, .done = [this, &front, topic](const Message& end) {
                    is_making_page_ = false;
                    if (end.kind == Message::Kind::failure)
                      front.send(Message::Kind::no_answer, "There is no report now: " + end.text,
                                 topic);
                  }});
}

void Server::conclude(const Report& report) {
  const Deadline deadline(Seconds(10));
  if (!front_ || !front_->channel().send(Message::Kind::finish)) return;
  while (!deadline.passed()) {
    const auto message = front_->poll(deadline.remaining());
    if (!message || message->is_last()) break;  // A signal ends the wait too.
    if (message->kind == Message::Kind::request)
      send_content(front_->channel(), message->topic, report, PageUpdates::none);
  }
  front_.reset();
}

}  // namespace heapspy
