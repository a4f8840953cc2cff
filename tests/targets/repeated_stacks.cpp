// "run N" makes N blocks, each at the end of a random chain of four calls, and frees it. A block's
// size spells its chain, a digit in base 4 for each call. Two of the functions have frames of one
// size, one has a frame of no fixed size, and one a frame of several pages.

#include <alloca.h>

#include "target.h"

namespace {

std::uint64_t random_state = 1;

void go_on(int left, std::size_t size);

}  // namespace

SITE void digit_0(int left, std::size_t size) {
  go_on(left, size * 4);
  used(0);
}
SITE void digit_1(int left, std::size_t size) {
  go_on(left, size * 4 + 1);
  used(1);
}
SITE void digit_2(int left, std::size_t size) {
  void* const room = used(alloca(16 + 16 * (next_random(random_state) % 4)));
  go_on(left, size * 4 + 2);
  used(room);
}
SITE void digit_3(int left, std::size_t size) {
  std::array<char, 9000> room;
  used(room.data());
  go_on(left, size * 4 + 3);
  used(room.data());
}

namespace {

[[gnu::noinline]] void go_on(int left, std::size_t size) {
  static constexpr std::array digits = {digit_0, digit_1, digit_2, digit_3};
  if (left == 0) {
    std::free(used(std::malloc(size)));
  } else {
    digits.at(next_random(random_state) % digits.size())(left - 1, size);
  }
  used(0);
}

}  // namespace

int main() {
  serve([](Command command) {
    for (long left = command.number; left > 0; --left) go_on(4, 1);
    say("done");
  });
}
