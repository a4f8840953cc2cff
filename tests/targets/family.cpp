// Makes children in every way, and changes its own shape. See `obey`.

#include <spawn.h>
#include <sys/wait.h>

#include "target.h"

SITE void in_child() {
  for (int count = 0; count < used(200); ++count) used(std::malloc(100));
}

SITE void in_parent() {
  used(std::malloc(10));
}

namespace {

std::array<int, 2> gate;
char** arguments;

void expect_success(pid_t child) {
  int status = 1;
  require(waitpid(child, &status, 0) == child && status == 0, "a child exits with 0");
}

void make_children() {
  std::array<char*, 2> words = {const_cast<char*>("true"), nullptr};
  pid_t child = fork();
  if (child == 0) in_child(), _exit(0);
  expect_success(child);
  child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) execv("/bin/true", words.data()), _exit(1);
  expect_success(child);
  require(posix_spawn(&child, "/bin/true", nullptr, nullptr, words.data(), environ) == 0, "spawn");
  expect_success(child);
  require(std::system("exit 0") == 0, "system");  // NOLINT(bugprone-command-processor)
  in_parent();
}

// It says its pid, waits at the gate, allocates, and says so. A daemon's parent exits at once.
void make_lasting_child(bool as_daemon) {
  const pid_t child = fork();
  if (child != 0) {
    if (as_daemon) expect_success(child);
    return;
  }
  if (as_daemon && fork() != 0) _exit(0);
  close(gate[1]);
  say("child", getpid());
  char byte = 0;
  if (read(gate[0], &byte, 1) == 1) in_child(), say("allocated");
  _exit(0);
}

void obey(Command command) {
  if (command.word == "child" || command.word == "daemon") {
    make_lasting_child(command.word == "daemon");
  } else if (command.word == "open-gate") {
    require(write(gate[1], "x", 1) == 1, "write");
  } else if (command.word == "exec") {
    pthread_join(start_thread([](void*) -> void* { execv(arguments[0], arguments), _exit(1); }),
                 nullptr);
  } else if (command.word == "main-exits") {
    start_thread([](void*) -> void* { serve(obey), _exit(0); });
    pthread_exit(nullptr);
  } else {
    for (long round = 0; round < command.number; ++round) make_children();
    say("done");
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  arguments = argv;
  require(pipe(gate.data()) == 0, "pipe");
  serve(obey);
}
