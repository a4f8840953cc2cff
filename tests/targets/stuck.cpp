// "park" leaves one thread in a signal handler, on a stack of its own, that interrupted heapspy's
// stub. "slow" leaves another inside an allocator call. "release" lets them go on.

#include <sys/mman.h>

#include <atomic>
#include <csignal>

#include "processor.h"
#include "target.h"

namespace {

std::array<int, 2> gate;
std::atomic<bool> parked;
std::atomic<long> rounds;
std::uintptr_t stub_start;

void wait_at_gate() {
  char byte = 0;
  parked = true;
  require(read(gate[0], &byte, 1) == 1, "read");
  parked = false;
}

void park_if_in_stub(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const std::uintptr_t pc = interrupted_pc(context);
  if (stub_start != 0 && pc - stub_start < 65536) {
    stub_start = 0;
    wait_at_gate();
  }
}

void* allocate(void* /*argument*/) {
  static std::array<char, 1 << 16> handler_stack;
  const stack_t stack{
      .ss_sp = handler_stack.data(), .ss_flags = 0, .ss_size = handler_stack.size()};
  sigaltstack(&stack, nullptr);
  for (;; ++rounds) std::free(used(std::malloc(100)));
}

// realloc reads the old block, and faults on it until it is let through.
void* resize_slowly(void* /*argument*/) {
  static char* page;
  static const std::size_t size = getpagesize();
  static_cast<void>(std::signal(SIGSEGV, [](int) {
    wait_at_gate();
    mprotect(page, size, PROT_READ | PROT_WRITE);
  }));
  page = static_cast<char*>(std::aligned_alloc(size, size + 4096));
  used(std::malloc(size + 4096));
  mprotect(page, size, PROT_NONE);
  std::free(used(std::realloc(used(page), 120'000)));
  return nullptr;
}

}  // namespace

int main() {
  require(pipe(gate.data()) == 0, "pipe");
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = park_if_in_stub;
  sigaction(SIGUSR1, &action, nullptr);
  pthread_t allocator{};
  serve([&](Command command) {
    if (command.word == "park") {
      allocator = start_thread(allocate);
      while (rounds == 0) sched_yield();
      stub_start = command.number;
      while (!parked) pthread_kill(allocator, SIGUSR1), usleep(50);
    } else if (command.word == "slow") {
      start_thread(resize_slowly);
      while (!parked) sched_yield();
    } else {
      require(write(gate[1], "x", 1) == 1, "write");
      const long before = rounds;
      while (parked || (before != 0 && rounds < before + 1000)) sched_yield();
    }
    say("done");
  });
  _exit(0);
}
