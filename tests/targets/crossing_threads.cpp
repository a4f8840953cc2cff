// 16 threads allocate blocks and free each other's. One site keeps 100. "run N" does N rounds each.

#include <atomic>

#include "target.h"

namespace {

constexpr long thread_count = 16;
std::array<std::atomic<void*>, 64> mailboxes;
std::atomic<int> kept;
pthread_barrier_t barrier;
long rounds;

}  // namespace

SITE void keep_block() {
  used(std::malloc(72));
}

SITE void pass_block(std::uint64_t& random) {
  void* const block = used(std::malloc(1 + next_random(random) % 600));
  std::free(mailboxes[next_random(random) % mailboxes.size()].exchange(block));
}

SITE void* work(void* seed) {
  auto random = reinterpret_cast<std::uint64_t>(seed);
  pthread_barrier_wait(&barrier);
  for (long round = 0; round < rounds; ++round) {
    pass_block(random);
    if (round % 8 == 0 && kept++ < 100) keep_block();
  }
  pthread_barrier_wait(&barrier);
  pause();
  return nullptr;
}

int main() {
  pthread_barrier_init(&barrier, nullptr, thread_count + 1);
  for (long index = 0; index < thread_count; ++index) start_thread(work, index);
  serve([](Command command) {
    rounds = command.number;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (auto& mailbox : mailboxes) std::free(mailbox.exchange(nullptr));
    say("done");
  });
}
