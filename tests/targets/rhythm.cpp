// "run N" allocates N periods of a fixed rhythm, 288 KiB each, and keeps them until the next
// command.

#include "target.h"

namespace {

struct Block {
  Block* previous;
};
Block* newest;

[[gnu::always_inline]] inline void keep(std::size_t size) {
  auto* const block = static_cast<Block*>(used(std::malloc(size)));
  block->previous = newest;
  newest = block;
}

}  // namespace

SITE void small_blocks() {
  for (int count = 0; count < used(1024); ++count) keep(16);
}
SITE void medium_blocks() {
  for (int count = 0; count < used(16); ++count) keep(1024);
}
SITE void large_block() {
  keep(256 << 10);
}

int main() {
  serve([](Command command) {
    while (Block* const block = newest) {
      newest = block->previous;
      std::free(block);
    }
    for (long period = 0; period < command.number; ++period) {
      small_blocks();
      medium_blocks();
      large_block();
    }
    say("done");
  });
}
