// "stacks N" allocates and frees from N distinct stacks. "hold N" allocates N blocks, and "release"
// frees them. "leak" starts a steady leak.

#include "target.h"

namespace {

struct Block {
  Block* previous;
};
Block* held;

}  // namespace

SITE void go_left(long path, int depth);
SITE void go_right(long path, int depth);

[[gnu::always_inline]] inline void descend(long path, int depth) {
  if (depth == 0) {
    std::free(used(std::malloc(64)));
  } else {
    (path % 2 == 0 ? go_left : go_right)(path / 2, depth - 1);
  }
  used(0);
}

void go_left(long path, int depth) {
  descend(path, depth);
}
void go_right(long path, int depth) {
  descend(path, depth);
}

SITE void hold_block() {
  auto* const block = static_cast<Block*>(used(std::malloc(48)));
  block->previous = held;
  held = block;
}

SITE void new_leak(long /*count*/) {
  used(std::malloc(500));
}

int main() {
  serve([](Command command) {
    for (long index = 0; index < command.number; ++index) {
      if (command.word == "stacks") descend(index, 18);
      if (command.word == "hold") hold_block();
    }
    while (command.word == "release" && held != nullptr) {
      Block* const block = held;
      held = block->previous;
      std::free(block);
    }
    if (command.word == "leak") start_thread([](void*) -> void* { at_rate(200, new_leak); });
    say("done");
  });
}
