// Its only thread blocks in the call that its argument names, until SIGUSR1's handler has run.
// Then it says how the call ended. With "all", a thread blocks in each at once,
// while children exit; "wake" ends them, and answers with how many ended wrongly.

#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "quiet_fork.h"
#include "target.h"

namespace {

std::array<int, 2> silent_pipe;
int poller;
constexpr timespec long_time{3600, 0};

sigset_t set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  if (signal != 0) sigaddset(&set, signal);
  return set;
}

struct Call {
  std::string_view name;
  long (*block)();
};
constexpr auto calls = std::to_array<Call>({
    {"read",
     []() -> long {
       char byte = 0;
       return read(silent_pipe[0], &byte, 1);
     }},
    {"nanosleep", []() -> long { return nanosleep(&long_time, nullptr); }},
    {"futex",
     [] {
       int word = 0;
       return syscall(SYS_futex, &word, FUTEX_WAIT, 0, &long_time);
     }},
    {"poll", []() -> long { return poll(nullptr, 0, 3'600'000); }},
    {"select", []() -> long { return select(0, nullptr, nullptr, nullptr, nullptr); }},
    {"pause", []() -> long { return pause(); }},
    {"sigsuspend",
     []() -> long {
       const sigset_t none = set_of(0);
       return sigsuspend(&none);
     }},
    {"epoll_wait",
     []() -> long {
       epoll_event event{};
       return epoll_wait(poller, &event, 1, -1);
     }},
    {"sigtimedwait",
     []() -> long {
       const sigset_t never = set_of(SIGUSR2);
       return sigtimedwait(&never, nullptr, &long_time);
     }},
});

thread_local volatile sig_atomic_t handled;
std::atomic<long> wrong;

bool ends_rightly(const Call& call) {
  sigset_t mask_after;
  const bool interrupted = call.block() == -1 && errno == EINTR;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask_after);
  return interrupted && handled != 0 && sigismember(&mask_after, SIGTERM) == 0;
}

void block_in_all() {
  std::array<pthread_t, calls.size()> threads{};
  for (long index = 0; index < std::ssize(calls); ++index) {
    threads[index] = start_thread(
        [](void* which) -> void* {
          wrong += ends_rightly(calls[reinterpret_cast<std::size_t>(which)]) ? 0 : 1;
          return nullptr;
        },
        index);
  }
  start_thread([](void*) -> void* {
    at_rate(500, [](long) {
      const pid_t child = fork_quietly();
      if (child == 0) _exit(0);
      waitpid(child, nullptr, 0);
    });
  });
  serve([&](Command) {
    for (const pthread_t thread : threads) pthread_kill(thread, SIGUSR1);
    for (const pthread_t thread : threads) pthread_join(thread, nullptr);
    say("wrong", wrong.load());
  });
  _exit(0);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  struct sigaction action{};
  action.sa_handler = [](int) { handled = 1; };
  sigaction(SIGUSR1, &action, nullptr);
  require(pipe(silent_pipe.data()) == 0, "pipe");
  poller = epoll_create1(0);
  for (const Call& call : calls) {
    if (call.name != argv[1]) continue;
    say("ready");
    say(ends_rightly(call) ? "right" : "wrong");
    return 0;
  }
  block_in_all();
}
