// "main N" and "thread N" allocate under N KiB of stack, in frames of varying size. "handler"
// allocates in a signal handler on a stack of its own.

#include <alloca.h>

#include <csignal>

#include "target.h"

SITE void at_the_bottom() {
  for (int count = 0; count < used(20); ++count) used(std::malloc(100));
}

SITE void with_alloca(long bytes) {
  used(alloca(bytes));
  at_the_bottom();
  used(0);
}

SITE void realigned(long bytes) {
  alignas(256) std::array<char, 256> aligned{};
  used(aligned.data());
  used(alloca(bytes / 2));
  with_alloca(bytes / 2);
  used(0);
}

SITE void* begin(void* kibibytes) {
  realigned(reinterpret_cast<long>(kibibytes) * 1024);
  return used<void*>(nullptr);
}

SITE void in_handler(int /*signal*/) {
  used(begin(nullptr));
}

int main() {
  static std::array<char, 1 << 16> handler_stack;
  const stack_t stack{
      .ss_sp = handler_stack.data(), .ss_flags = 0, .ss_size = handler_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = in_handler;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  serve([](Command command) {
    if (command.word == "main") begin(reinterpret_cast<void*>(command.number));
    if (command.word == "thread") pthread_join(start_thread(begin, command.number), nullptr);
    if (command.word == "handler") require(std::raise(SIGUSR1) == 0, "raise");
    say("done");
  });
}
