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

// In the order of Content.
constexpr std::array page_writers = {write_html, write_metrics, write_current_pprof, write_json};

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

Server::Server(Endpoint address, EventLoop& loop) : loop_(loop) {
  constexpr Seconds patience{30};
  const Descriptor program = open_front_program();
  const Descriptor listener = address.listen(patience);
  front_.emplace(loop.collect(), [&](Channel& channel) -> std::string {
    become_front(program, listener, channel);
  });
  front_->channel().ignore_texts();
  const auto first = front_->poll(patience);
  if (!first || first->kind != Message::Kind::ready)
    throw UsageError("--serve needs heapspy-http, which did not start");
  loop.console().say("serving on http://" + address.text() + "/");
}

void Server::take_turn(WatchSource& /*source*/) {
  const auto request = front_ && !is_making_page_ ? front_->poll() : std::nullopt;
  if (!request) return;
  if (request->kind != Message::Kind::request || request->topic >= page_writers.size()) {
    loop_.console().say("the HTTP server has ended; the watch goes on");
    end();
    return;
  }
  is_making_page_ = true;
  const Channel& front = front_->channel();
  const auto send_page = [&front, write = page_writers.at(request->topic)](Report& report) {
    std::string text;
    write(report, [&](std::string_view piece) { text += piece; });
    if (!front.send(Message::Kind::answer, text))
      throw std::runtime_error("there is no memory for the page");
    return "";
  };
  loop_.schedule({.use = send_page, .done = [this, &front](const Message& end) {
                    is_making_page_ = false;
                    if (end.kind == Message::Kind::failure)
                      front.send(Message::Kind::no_answer, "There is no report now: " + end.text);
                  }});
}

}  // namespace heapspy
