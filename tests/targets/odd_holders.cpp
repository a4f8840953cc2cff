// odd_holders WAY: keeps 100 blocks of 500 bytes in a way that a scan can overlook, and loses 100
// of 777 bytes. After the command "fork" or "daemon", it answers with the pid of a child that
// waits.

#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <map>

#include "target.h"

namespace {

constexpr int count = 100;

void* make_block() {
  return std::calloc(1, 500);
}

[[gnu::noinline]] void wipe_stack() {
  std::array<char, 8192> frames{};
  used(frames.data());
}

[[noreturn]] void wait_for_ever() {
  while (true) pause();
}

long start_child(bool is_orphan) {
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0, "pipe");
  const pid_t child = fork();
  pid_t waiting = 0;
  if (child == 0) {
    if (is_orphan && fork() != 0) _exit(0);
    waiting = getpid();
    require(write(ends[1], &waiting, sizeof waiting) > 0, "write");
    wait_for_ever();
  }
  if (is_orphan) waitpid(child, nullptr, 0);
  require(read(ends[0], &waiting, sizeof waiting) > 0, "read");
  return waiting;
}

[[noreturn]] void answer() {
  for (int index = 0; index < count; ++index) used(std::calloc(1, 777));
  wipe_stack();
  serve([](Command command) { say("child", start_child(command.word == "daemon")); });
  _exit(0);
}

// The scheduler's frame lies below the fiber's stack, which is an array in its caller's.
[[gnu::noinline]] void schedule(ucontext_t& fiber) {
  std::array<void*, count> jobs{};
  for (void*& job : jobs) job = make_block();
  used(jobs.data());
  ucontext_t scheduler;
  swapcontext(&scheduler, &fiber);
  used(jobs.data());
}

void* run_fiber(void* /*argument*/) {
  std::array<char, 128 << 10> stack{};
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  makecontext(&fiber, answer, 0);
  schedule(fiber);
  return nullptr;
}

// Most of it is never touched, and so takes no memory.
void hold_in_shared_memory() {
  constexpr std::size_t size = 64 << 20;
  auto* const table = static_cast<void**>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int index = 0; index < count; ++index)
    table[size / sizeof(void*) / count * index] = make_block();
}

// A pointer that is kept as the distance from its own place.
struct Relative {
  std::intptr_t distance = 0;

  void point_to(const void* block) {
    distance = reinterpret_cast<std::intptr_t>(block) - reinterpret_cast<std::intptr_t>(this);
  }
};

std::array<Relative, count> relatives;
Relative* relatives_in_heap;

void hold_in_array(Relative* array) {
  for (int index = 0; index < count; ++index) used(array)[index].point_to(make_block());
}

void hold_in_list() {
  for (Relative* link = relatives.data(); link != nullptr;) {
    static int made = 0;
    void* const next = made++ < count ? make_block() : nullptr;
    if (next != nullptr) used(link)->point_to(next);
    link = static_cast<Relative*>(next);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::map<std::string_view, void (*)()> ways = {
      {"fiber", [] { run_fiber(nullptr); }},
      {"fiber-in-thread", [] { pthread_join(start_thread(run_fiber), nullptr); }},
      {"shared", hold_in_shared_memory},
      {"relative-global", [] { hold_in_array(relatives.data()); }},
      {"relative-array",
       [] {
         hold_in_array(relatives_in_heap = used(new Relative[count]));
         used(&relatives_in_heap);
       }},
      {"relative-list", hold_in_list}};
  ways.at(argv[1])();
  answer();
}
