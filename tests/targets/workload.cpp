// For benchmarks: workload THREADS SPINS [ONE_IN]. "work N" has each thread make N allocations, of
// mixed sizes and 20 frames deep, with that many multiplications between them. With 0, each block
// is freed at once; otherwise a few hundred stay live. For every ONE_IN of them, another site makes
// a block. It loses one in eight, by 32 exits in equal parts, so the search for drops never ends.

#include "target.h"

namespace {

pthread_barrier_t barrier;
long allocations;
long spins;
long lost_one_in;

[[gnu::noinline]] std::uint64_t compute(long count, std::uint64_t state) {
  for (; count > 0; --count) next_random(state), state = used(state);
  return state;
}

[[gnu::noinline]] void lose_at_times() {
  thread_local std::uint64_t random = 1;
  void* const block = used(std::malloc(48));
#pragma GCC unroll 32
  for (int exit = 0; exit < 32; ++exit) {
    if (used(next_random(random)) % 256 == 0) return;
  }
  std::free(block);
}

[[gnu::noinline]] void allocate() {
  std::array<void*, 256> live{};
  std::uint64_t random = 1;
  for (long index = 0; index < allocations; ++index) {
    void* block = used(std::malloc(16 + index % 16 * 24));
    if (spins != 0) {
      std::swap(block, live[next_random(random) % live.size()]);
      random = compute(spins, random);
    }
    std::free(block);
  }
  for (long index = 0; lost_one_in != 0 && index < allocations / lost_one_in; ++index)
    lose_at_times();
  for (void* block : live) std::free(block);
}

template <int Left>
[[gnu::noinline]] void descend() {
  std::array<char, 32> locals{};
  used(locals.data());
  if constexpr (Left == 0) {
    allocate();
  } else {
    descend<Left - 1>();
  }
  used(0);
}

void take_turn() {
  pthread_barrier_wait(&barrier);
  descend<13>();
  pthread_barrier_wait(&barrier);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 3) lost_one_in = std::strtol(argv[3], nullptr, 10);
  const long threads = std::strtol(argv[1], nullptr, 10);
  spins = std::strtol(argv[2], nullptr, 10);
  pthread_barrier_init(&barrier, nullptr, static_cast<unsigned>(threads));
  for (long index = 1; index < threads; ++index) {
    start_thread([](void*) -> void* {
      while (true) take_turn();
    });
  }
  serve([](Command command) {
    allocations = command.number;
    take_turn();
    say("done");
  });
  _exit(0);
}
