// ceaseless signals|calls: its newest threads give a tracer one stop after another, for signals to
// themselves or for system calls. At each command its oldest thread starts some more.

#include <sys/epoll.h>
#include <sys/syscall.h>

#include <csignal>

#include "target.h"

namespace {

void* raise_signals(void* /*nothing*/) {
  while (true) require(raise(SIGUSR1) == 0, "raise");
}

// A thread that has been seen in epoll_wait is stopped at each of its calls.
void* make_calls(void* /*nothing*/) {
  sigset_t signals;
  sigfillset(&signals);
  require(pthread_sigmask(SIG_BLOCK, &signals, nullptr) == 0 && raise(SIGUSR1) == 0, "raise");
  sigemptyset(&signals);
  epoll_event event{};
  epoll_pwait(epoll_create1(0), &event, 1, -1, &signals);
  while (true) syscall(SYS_getppid);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2 && std::signal(SIGUSR1, [](int) {}) != SIG_ERR, "usage");
  for (int index = 0; index < 16; ++index)
    start_thread(std::string_view(argv[1]) == "signals" ? raise_signals : make_calls);
  serve([](Command command) {
    for (long index = 0; index < command.number; ++index)
      pthread_join(start_thread([](void* nothing) { return nothing; }), nullptr);
    say("started", command.number);
  });
  _exit(0);
}
