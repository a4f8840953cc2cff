// A test program for the gate. It does what each argument says, in order, and exits with 0.

#include <spawn.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "quiet_fork.h"
#include "target.h"

SITE void parse_header(bool drops) {
  void* const header = used(std::malloc(40));
  if (!drops) std::free(header);
}

SITE void* make_entry() {
  return used(std::malloc(24));
}

SITE void keep_results() {
  std::vector<std::unique_ptr<std::array<char, 100>>> results;
  for (const double start = now(); now() - start < 1.5; usleep(5000))
    results.push_back(std::make_unique<std::array<char, 100>>());
}

namespace {

std::array<void*, 100> entries;
bool has_epoll_thread = false;

// No stale copy of a pointer stays below the caller's frame.
[[gnu::noinline]] void wipe_stack() {
  std::array<char, 8192> junk{};
  used(junk.data());
}

void leak_one_header_of_many() {
  for (int turn = 0; turn < 300'000; ++turn) parse_header(turn == 200'000);
}

void await(pid_t child) {
  int status = 0;
  require(waitpid(child, &status, WUNTRACED | WCONTINUED) == child, "waitpid");
  require(WIFEXITED(status) || WIFSIGNALED(status), "a child is never seen to stop");
}

// By posix_spawn, by fork and exec, and by fork alone.
void start_children(long count) {
  std::array<char*, 3> words = {const_cast<char*>("checked"), const_cast<char*>("clean"), nullptr};
  for (long number = 0; number < count; ++number) {
    pid_t child = 0;
    // posix_spawn blocks SIGCHLD for a moment, which can wake that thread even without a tracer.
    if (number % 3 == 0 && !has_epoll_thread) {
      require(posix_spawn(&child, program_invocation_name, nullptr, nullptr, words.data(),
                          environ) == 0,
              "posix_spawn");
    } else if (child = fork_quietly(); child == 0) {
      if (number % 3 != 2) execv(program_invocation_name, words.data());
      _exit(0);
    }
    await(child);
  }
}

// Under a tracer, an ignored SIGCHLD wakes such a thread.
void wait_beside_children() {
  has_epoll_thread = true;
  start_thread([](void*) -> void* {
    epoll_event event{};
    const int set = epoll_create1(0);
    while (true) require(epoll_wait(set, &event, 1, 5) == 0, "epoll_wait is not interrupted");
  });
}

}  // namespace

int main(int /*argc*/, char** argv) {
  for (++argv; *argv != nullptr; ++argv, wipe_stack()) {
    const std::string_view word = *argv;
    if (word == "clean" || word == "leak") parse_header(word == "leak");
    if (word == "rare-leak") leak_one_header_of_many();
    if (word == "results") keep_results();
    if (word == "epoll") wait_beside_children();
    if (word == "children") start_children(std::strtol(*++argv, nullptr, 10));
    if (word == "die")
      require(raise(static_cast<int>(std::strtol(*++argv, nullptr, 10))) == 0, "raise");
    if (word == "serve")
      serve([](Command command) { start_children(command.number), say("done"); });
    if (word == "one-of-many") {
      for (void*& entry : entries) entry = make_entry();
      used(entries.data())[50] = nullptr;
    }
    // The child does the rest.
    if (const pid_t child = word == "fork" ? fork() : 0; child != 0) {
      await(child);
      break;
    }
    // The child does the rest, and nothing waits for it.
    if (word == "daemon" && fork() != 0) break;
    if (word == "thread-execs") {
      static char** const rest = argv + 1;
      pthread_join(start_thread([](void*) -> void* { execv(rest[0], rest), _exit(1); }), nullptr);
    }
  }
}
