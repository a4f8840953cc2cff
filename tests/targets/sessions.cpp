// sessions map COUNT: holds that many sessions, of four blocks each, and stands still.
// sessions bugs: a worker serves requests. Each leaves a session, some a listener, and some a
// connection that holds itself. A cache of recent replies is full, and keeps changing its order.

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "target.h"

struct Session {
  std::string user;
  std::vector<int> roles;
};

struct Connection {
  std::vector<char> buffer = std::vector<char>(1000);
  std::function<void()> on_close;
};

struct Events {
  std::vector<std::function<std::size_t()>> listeners;
};

class Server {
 public:
  [[gnu::noinline]] static std::string token_of(long number) {
    return "a token with the number " + std::to_string(number);
  }

  [[gnu::noinline]] void log_in(long number, bool has_roles) {
    auto session = std::make_shared<Session>();
    session->user = token_of(number);
    if (has_roles) session->roles.resize(8);
    sessions_[token_of(number)] = session;
  }

  [[gnu::noinline]] static void connect(long number) {
    const auto connection = std::make_shared<Connection>();
    if (number % 10 == 0) connection->on_close = [connection] { connection->buffer.clear(); };
    used(connection.get());
  }

  [[gnu::noinline]] void listen() {
    events_.listeners.emplace_back([text = std::string(300, 'x')] { return text.size(); });
  }

  [[gnu::noinline]] void reply(long number) {
    constexpr std::size_t cached = 2000;
    recent_.emplace_front(200, 'x');
    if (recent_.size() > cached) recent_.pop_back();
    if (number % 2 == 0) recent_.splice(recent_.begin(), recent_, std::prev(recent_.end()));
  }

 private:
  std::unordered_map<std::string, std::shared_ptr<Session>> sessions_;
  Events events_;
  std::list<std::string> recent_;
};

int main(int argc, char** argv) {
  const auto server = std::make_unique<Server>();
  for (long left = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 0; left > 0; --left)
    server->log_in(left, false);
  if (argc > 2) {
    long added = 0;
    serve([&](Command command) {
      for (long left = command.number; left > 0; --left) server->log_in(--added, true);
      say("done");
    });
    return 0;
  }
  std::thread([&] {
    for (long number = 0; number < 4000; ++number) server->reply(number);
    say("ready");
    at_rate(1000, [&](long number) {
      server->log_in(number, true);
      Server::connect(number);
      if (number % 5 == 0) server->listen();
      server->reply(number);
    });
  }).join();
}
