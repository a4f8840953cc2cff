// "wait N" blocks for N ms in the call that its argument names, and then answers with 1 if that
// timed out as it should, and with the milliseconds that it took. "count" answers with how many
// SIGTERMs it has had, once a SIGUSR2 has come.

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <csignal>

#include "target.h"

namespace {

volatile sig_atomic_t terminations;

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool times_out(std::string_view call, long milliseconds) {
  const timespec time{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
  if (call == "epoll_wait") {
    epoll_event event{};
    return epoll_wait(epoll_create1(0), &event, 1, static_cast<int>(milliseconds)) == 0;
  }
  if (call == "sigtimedwait") {
    const sigset_t never = only(SIGUSR2);
    return sigtimedwait(&never, nullptr, &time) < 0 && errno == EAGAIN;
  }
  std::array<int, 2> ends{};
  const timeval limit{time.tv_sec, time.tv_nsec / 1000};
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 &&
              setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0,
          "socket");
  char byte = 0;
  return read(ends[0], &byte, 1) < 0 && errno == EAGAIN;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const sigset_t last = only(SIGUSR2);
  sigprocmask(SIG_BLOCK, &last, nullptr);
  struct sigaction action{};
  action.sa_handler = [](int) {
    terminations = terminations + 1;
    say("terminated");
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  serve([&](Command command) {
    if (command.word == "count") {
      while (sigwaitinfo(&last, nullptr) < 0) continue;
      return say("count", terminations);
    }
    if (command.word == "own-group") return say("group", setpgid(0, 0));
    say("waiting");
    const double start = now();
    const bool is_right = times_out(argv[1], command.number);
    say("waited", is_right, (now() - start) * 1000);
  });
}
