// On "free" or "unmap", leaks 1,000 blocks a second beside a thread that releases memory in a way
// that always takes it to the stub's slow path, however few samples are taken.

#include <sys/mman.h>

#include <vector>

#include "probe/stub/layout.h"
#include "target.h"

SITE void* leak(long /*step*/) {
  return used(std::malloc(400));
}

namespace {

using heapspy::stub::TrackedBlocks;

std::uint32_t counter_of(const void* block) {
  return TrackedBlocks::counter_of(reinterpret_cast<std::uintptr_t>(block));
}

// The allocator hands the same block out again each time.
void* free_often(void* block) {
  at_rate(2'000'000, [&](long) {
    std::free(block);
    block = used(std::malloc(8));
  });
}

void* unmap_often(void* /*unused*/) {
  at_rate(300'000, [](long) { munmap(reinterpret_cast<void*>(0x10000), 4096); });
}

}  // namespace

int main() {
  std::vector<void*> by_counter(TrackedBlocks::counter_count);
  for (std::size_t index = 0; index < by_counter.size(); ++index) {
    void* const block = std::malloc(8);
    by_counter[counter_of(block)] = block;
  }
  serve([&](Command command) {
    void* namesake = nullptr;  // It shares its counter with a block that has been sampled.
    // Blocks of one size come to only every other counter, so some of another go between.
    for (; namesake == nullptr; used(std::malloc(40))) namesake = by_counter[counter_of(leak(0))];
    start_thread(command.word == "free" ? free_often : unmap_often,
                 reinterpret_cast<long>(namesake));
    start_thread([](void*) -> void* { at_rate(1000, leak); });
    say("ok");
  });
}
