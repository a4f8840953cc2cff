// With one arena and no thread cache, the address that one thread's realloc gives up goes straight
// to another's malloc. "run N" answers with the blocks and bytes that each site then holds.

#include "target.h"

namespace {

struct Holdings {
  std::array<void*, 32> blocks{};
  std::array<std::size_t, 32> sizes{};
};
std::array<Holdings, 4> holdings;
pthread_barrier_t barrier;
long rounds;

long bytes_of(std::size_t first) {
  long total = 0;
  for (const std::size_t thread : {first, first + 2}) {
    for (const std::size_t size : holdings[thread].sizes) total += static_cast<long>(size);
  }
  return total;
}

}  // namespace

SITE void* resize_block(void* block, std::size_t size) {
  return used(std::realloc(block, size));
}

SITE void* replace_block(void* block, std::size_t size) {
  std::free(block);
  return used(std::malloc(size));
}

SITE void* work(void* argument) {
  const auto index = reinterpret_cast<std::uint64_t>(argument);
  std::uint64_t random = index;
  Holdings& own = holdings[index];
  pthread_barrier_wait(&barrier);
  for (long round = 0; round < rounds; ++round) {
    const std::size_t slot = round % own.blocks.size();
    own.sizes[slot] = 24 + 64 * (next_random(random) % 6);
    own.blocks[slot] =
        (index % 2 == 0 ? resize_block : replace_block)(own.blocks[slot], own.sizes[slot]);
  }
  pthread_barrier_wait(&barrier);
  pause();
  return nullptr;
}

int main() {
  pthread_barrier_init(&barrier, nullptr, holdings.size() + 1);
  for (long index = 0; index < std::ssize(holdings); ++index) start_thread(work, index);
  serve([](Command command) {
    rounds = command.number;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    say("holds", 64, bytes_of(0), 64, bytes_of(1));
  });
}
