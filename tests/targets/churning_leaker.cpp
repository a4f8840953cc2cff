// Keeps replacing blocks of many sizes, which leaves stale pointers about. "lose N" loses N blocks
// in between.

#include <atomic>
#include <cstring>

#include "target.h"

namespace {

std::array<void*, 256> slots;
std::atomic<long> to_lose;

void* filled(std::size_t size) {
  return used(std::memset(std::malloc(size), '-', size));
}

}  // namespace

int main() {
  start_thread([](void*) -> void* {
    for (std::uint64_t state = 1;;) {
      for (int turn = 0; turn < 40; ++turn) {
        void*& slot = slots.at(next_random(state) % slots.size());
        std::free(slot);
        slot = filled(16 + next_random(state) % 2500);
      }
      if (to_lose > 0) {
        filled(180);
        --to_lose;
      } else {
        usleep(4000);
      }
    }
  });
  serve([](Command command) {
    for (to_lose = command.number; to_lose > 0;) usleep(1000);
    say("done");
  });
}
