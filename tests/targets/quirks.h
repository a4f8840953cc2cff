#pragma once

// Unusual things that real programs do, and that a debugger can trip over. Each has a name.

#include <dlfcn.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <atomic>
#include <cstring>

#include "filters.h"

namespace quirks {

// Of each thread that runs fibers, or 0 if there is none.
inline std::atomic<long> guarded_turns;
inline std::atomic<long> yielding_turns;
// Of the two readers of "writers".
inline std::atomic<long> pipe_turns;
inline std::atomic<long> socket_turns;
// While this is set, the pool's fiber stays parked.
inline std::atomic<bool> pool_is_empty;

inline thread_local ucontext_t scheduler;
inline thread_local ucontext_t* running;

inline void yield() {
  swapcontext(running, &scheduler);
}

inline void make_fiber(ucontext_t& fiber, void (*body)(), char* stack, std::size_t size) {
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = size};
  makecontext(&fiber, body, 0);
}

inline void resume(ucontext_t& fiber) {
  running = &fiber;
  swapcontext(&scheduler, running);
}

}  // namespace quirks

// Its callers must not be able to see what it does.
SITE inline void* fiber_pool_get(std::size_t size) {
  if (quirks::running != nullptr) quirks::yield();
  return used(std::malloc(used(size)));
}

SITE inline void fiber_pool_put(void* block) {
  std::free(used(block));
  used(0);
}

SITE inline void on_guarded_fiber() {
  for (;; quirks::yield()) std::free(used(std::malloc(100)));
}

namespace quirks {

// Two fibers whose stacks are part of this thread's own, each below a guard page.
inline void run_guarded_fibers(long turns) {
  const std::size_t page = getpagesize();
  const std::size_t size = (16 << 10) + page - (16 << 10) % page;
  auto* const area = static_cast<char*>(alloca(2 * size + 3 * page));
  char* const first = area + (page - reinterpret_cast<std::uintptr_t>(area) % page);
  const auto protect = [&](int protection) {
    for (char* const guard : {first + size, first + 2 * size + page})
      require(mprotect(guard, page, protection) == 0, "mprotect");
  };
  protect(PROT_NONE);
  std::array<ucontext_t, 2> fibers{};
  make_fiber(fibers[0], on_guarded_fiber, first, size);
  make_fiber(fibers[1], on_guarded_fiber, first + size + page, size);
  for (long turn = 0; turn != turns; ++turn, usleep(500)) {
    resume(fibers[turn % 2]);
    if (turns < 0) ++guarded_turns;
  }
  running = nullptr;
  protect(PROT_READ | PROT_WRITE);
}

inline void* run_yielding_fiber(void* /*argument*/) {
  static std::array<char, 1 << 16> stack;
  ucontext_t fiber;
  const auto body = [] {
    while (true) used(fiber_pool_put)(used(fiber_pool_get)(64));
  };
  make_fiber(fiber, body, stack.data(), stack.size());
  for (;; usleep(500)) {
    if (pool_is_empty) continue;
    resume(fiber);
    ++yielding_turns;
  }
}

inline void start_io_uring() {
  io_uring_params polled{};
  polled.flags = IORING_SETUP_SQPOLL;
  polled.sq_thread_idle = 1;
  if (syscall(SYS_io_uring_setup, 4, &polled) < 0) say("no io_uring");
}

inline char* map(std::size_t size, int protection) {
  void* const start =
      mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(start != MAP_FAILED, "mmap");
  return static_cast<char*>(start);
}

// Each of its three threads spends nearly all its time in a call that is partly done: a write to a
// pipe, a writev to a socket, and the MSG_WAITALL of a reader that gets small pieces.
inline void start_writers() {
  constexpr long size = 300'000;
  constexpr long piece = 20'000;
  static std::array<unsigned char, size> sent;
  static std::array<unsigned char, size> received;
  static std::array<int, 2> piped;
  static std::array<int, 2> connected;
  for (long index = 0; index < size; ++index) sent[index] = static_cast<unsigned char>(index % 251);
  require(pipe(piped.data()) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, connected.data()) == 0,
          "pipe");
  start_thread([](void*) -> void* {
    while (true) require(write(piped[1], sent.data(), size) == size, "a write is whole");
  });
  start_thread([](void*) -> void* {
    for (std::array<unsigned char, piece> bytes{};; ++pipe_turns, usleep(300)) {
      const long count = read(piped[0], bytes.data(), piece);
      const std::array<iovec, 2> halves = {
          {{bytes.data(), static_cast<std::size_t>(count / 2)},
           {&bytes[count / 2], static_cast<std::size_t>(count - count / 2)}}};
      require(writev(connected[1], halves.data(), 2) == count, "a writev is whole");
    }
  });
  start_thread([](void*) -> void* {
    for (;; ++socket_turns) {
      require(recv(connected[0], received.data(), size, MSG_WAITALL) == size, "a recv is whole");
      require(received == sent, "no byte is lost or repeated");
    }
  });
  while (socket_turns == 0) usleep(100);
}

// A new thread forbids itself the stub's calls and the kernel's restart, allocates, sleeps and
// ends.
inline void confine_a_thread(bool by_prctl) {
  const auto body = [](void* uses_prctl) -> void* {
    filters::Program filter;
    filter.add(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS)
        .add(SYS_restart_syscall, SECCOMP_RET_KILL_PROCESS)
        .add(SYS_futex, FUTEX_WAIT, SECCOMP_RET_KILL_PROCESS)
        .add(SYS_futex, FUTEX_WAKE, SECCOMP_RET_KILL_PROCESS)
        .end(SECCOMP_RET_ALLOW);
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                (uses_prctl != nullptr
                     ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter.get())
                     : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter.get())) == 0,
            "seccomp");
    used(alloca(3 * 4096));
    for (int round = 0; round < 10; ++round, usleep(500)) std::free(used(std::malloc(100)));
    return nullptr;
  };
  pthread_join(start_thread(body, by_prctl ? 1 : 0), nullptr);
}

// So that the search for drops has something to turn to: a count that is left too high.
struct Ticket {
  std::atomic<int> holds;
  long number;
};

[[gnu::noinline]] inline void hold_ticket(Ticket* ticket, long step) {
  ticket->holds += step % 7 == 0 ? 1 : 0;
}

inline void* leak_tickets(void* /*nothing*/) {
  at_rate(2000, [](long step) {
    auto* const ticket = used(new Ticket{1, step});
    if (step % 3 == 0) hold_ticket(ticket, step);
    require(ticket->number == step, "a ticket keeps its number");
    if (--ticket->holds == 0) delete ticket;
  });
}

inline void start(std::string_view name) {
  constexpr std::size_t mebibyte = 1 << 20;
  if (name == "guarded") {
    start_thread([](void*) -> void* { return run_guarded_fibers(-1), nullptr; });
    while (guarded_turns == 0) usleep(100);
  } else if (name == "yielding") {
    start_thread(run_yielding_fiber);
    while (yielding_turns == 0) usleep(100);
  } else if (name == "leaking") {
    start_thread(leak_tickets);
  } else if (name == "writers") {
    start_writers();
  } else if (name == "io_uring") {
    start_io_uring();
  } else if (name == "far") {
    // Too far from the C library to share its island, and near enough to get the next one.
    map(600 * mebibyte, PROT_NONE);
    require(dlopen("libtcmalloc_minimal.so.4", RTLD_NOW) != nullptr, "dlopen");
  } else if (name == "reserved") {
    *map(mebibyte << (sizeof(void*) == 8 ? 20 : 8), PROT_READ | PROT_WRITE) = 1;
  } else if (name == "huge") {
    char* const pages = map(16 * mebibyte, PROT_READ | PROT_WRITE);
    madvise(pages, 16 * mebibyte, MADV_HUGEPAGE);
    std::memset(pages, 1, 16 * mebibyte);
  } else {
    require(name == "locked" && mlockall(MCL_FUTURE) == 0, "a quirk");
  }
}

// Returns when each fiber and each reader has had a turn.
inline void check() {
  for (const std::atomic<long>* turns :
       {&guarded_turns, &yielding_turns, &pipe_turns, &socket_turns}) {
    for (const long before = *turns; before != 0 && *turns < before + 2;) usleep(200);
  }
}

}  // namespace quirks
