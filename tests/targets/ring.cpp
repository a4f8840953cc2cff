// For benchmarks: ring STEPS. "work N" replaces N of 4,096 live blocks, 20 frames deep, with so
// many steps of arithmetic before each. Their sizes follow no pattern, so the allocator's branches,
// and the stub's, are not hidden behind other work.

#include "target.h"

namespace {

std::array<void*, 4096> slots;
std::uint64_t state = 1;
long steps;

[[gnu::noinline]] void replace(long index) {
  for (long left = steps; left > 0; --left) next_random(state), state = used(state);
  void*& slot = slots.at(index % slots.size());
  std::free(slot);
  slot = used(std::malloc(16 + 16 * (next_random(state) % 16)));
}

[[gnu::noinline]] void descend(int left, long count) {
  if (left > 0) descend(left - 1, count);
  for (long index = 0; left == 0 && index < count; ++index) replace(index);
  used(left);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  steps = std::strtol(argv[1], nullptr, 10);
  serve([](Command command) {
    descend(used(15), command.number);
    say("done");
  });
}
