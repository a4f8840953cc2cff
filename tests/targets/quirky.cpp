// Has the quirks that its arguments name. "guard N" gives guarded fibers N turns on the main
// thread. "empty 1" parks the pool's fiber until "empty 0". "edge" calls the pool from the very top
// of a stack. "dispatch" turns on Syscall User Dispatch. "receive" answers with the length of one
// recv(MSG_WAITALL), of which the second half comes 100 ms after "half".

#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

#include "quirks.h"

namespace {

// Nothing but a return address lies between the callee and a guard page.
void call_from_the_edge() {
#ifdef __x86_64__
  constexpr std::size_t size = 1 << 16;
  static char* const stack = quirks::map(size + 4096, PROT_READ | PROT_WRITE);
  mprotect(stack + size, 4096, PROT_NONE);
  void* block = nullptr;
  asm volatile("mov %%rsp, %%rbx; mov %1, %%rsp; mov $64, %%edi; call *%2; mov %%rbx, %%rsp"
               : "=&a"(block)
               : "r"(stack + size), "r"(fiber_pool_get)
               : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
  used(fiber_pool_put)(block);
#endif
}

// Only the C library's own code may make system calls.
void dispatch_system_calls() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(getppid), &library);
  static const char selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  const auto start = reinterpret_cast<std::uintptr_t>(library.dli_fbase);
  const auto end = reinterpret_cast<std::uintptr_t>(dlsym(RTLD_DEFAULT, "_IO_2_1_stdin_"));
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, start, end - start, &selector) != 0)
    say("unsupported");
}

long receive_in_halves() {
  static std::array<int, 2> ends;
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  require(write(ends[1], "1234", 4) == 4, "write");
  start_thread([](void*) -> void* {
    char line = 0;
    say("half");
    require(read(STDIN_FILENO, &line, 1) == 1, "read");
    usleep(100'000);
    require(write(ends[1], "5678", 4) == 4, "write");
    return nullptr;
  });
  std::array<char, 8> whole{};
  return recv(ends[0], whole.data(), whole.size(), MSG_WAITALL);
}

}  // namespace

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) quirks::start(argv[index]);
  serve([](Command command) {
    if (command.word == "receive") return say("received", receive_in_halves());
    if (command.word == "guard") quirks::run_guarded_fibers(command.number);
    if (command.word == "empty") quirks::pool_is_empty = command.number != 0;
    if (command.word == "edge") call_from_the_edge();
    if (command.word == "dispatch") dispatch_system_calls();
    if (!quirks::pool_is_empty) quirks::check();
    std::free(used(std::malloc(100)));
    say("ok");
  });
  _exit(0);
}
