// Leaves allocating code in unusual ways. "run N" answers with how many catches and clean-ups ran.

#include <sys/mman.h>
#include <ucontext.h>

#include <atomic>
#include <csetjmp>
#include <memory>
#include <new>

#include "processor.h"
#include "target.h"

namespace {

std::atomic<long> recoveries;
std::jmp_buf escape;
ucontext_t main_context;
ucontext_t fiber_context;

std::size_t too_much() {
  return used(impossible_size(60));
}

}  // namespace

SITE void catch_bad_alloc() {
  try {
    const std::unique_ptr<char[]> held(used(new char[100]));  // NOLINT(modernize-avoid-c-arrays)
    operator delete(used(operator new(too_much())));
  } catch (const std::bad_alloc&) {
    ++recoveries;
  }
}

SITE void jump_out_of_new_handler() {
  std::set_new_handler([] { std::longjmp(escape, 1); });  // NOLINT(cert-err52-cpp)
  // NOLINTNEXTLINE(cert-err52-cpp)
  if (setjmp(escape) == 0)
    operator delete(used(operator new(too_much())));  // NOLINT(cert-err52-cpp)
  std::set_new_handler(nullptr);
  ++recoveries;
}

SITE void on_fiber() {
  std::free(used(std::malloc(300)));
  ++recoveries;
}

// 8 KiB, just above a guard page.
SITE void run_small_fiber() {
  const std::size_t page = getpagesize();
  static auto* const area =
      static_cast<char*>(mmap(nullptr, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(area + page, 2 * page, PROT_READ | PROT_WRITE);
  getcontext(&fiber_context);
  fiber_context.uc_stack = {.ss_sp = area + page, .ss_flags = 0, .ss_size = 8192};
  fiber_context.uc_link = &main_context;
  makecontext(&fiber_context, on_fiber, 0);
  swapcontext(&main_context, &fiber_context);
}

SITE void* until_cancelled(void* /*argument*/) {
  const auto release = [](void* block) { std::free(block), ++recoveries; };
  const std::unique_ptr<void, decltype(release)> held(used(std::malloc(200)), release);
  while (true) {
    std::free(used(std::malloc(50)));
    pthread_testcancel();
  }
}

SITE void cancel_a_thread() {
  const pthread_t thread = start_thread(until_cancelled);
  pthread_cancel(thread);
  pthread_join(thread, nullptr);
}

int main() {
  serve([](Command command) {
    recoveries = 0;
    for (long round = 0; round < command.number; ++round) {
      for (auto* way : {catch_bad_alloc, jump_out_of_new_handler, run_small_fiber, cancel_a_thread})
        way();
    }
    say("recovered", recoveries.load());
  });
}
