// "run N" starts N threads, each of which leaves its block to a thread-specific destructor.

#include "target.h"

namespace {
pthread_key_t key;
}

SITE void* per_thread(void* /*argument*/) {
  pthread_setspecific(key, used(std::malloc(120)));
  std::free(used(std::calloc(1, 40)));  // The thread's cache frees this again at its exit.
  return nullptr;
}

int main() {
  pthread_key_create(&key, std::free);
  serve([](Command command) {
    std::array<pthread_t, 8> batch{};
    for (long started = 0; started < command.number; started += batch.size()) {
      for (pthread_t& thread : batch) thread = start_thread(per_thread);
      for (const pthread_t thread : batch) pthread_join(thread, nullptr);
    }
    say("done");
  });
}
