// freed_table BLOCKS LOST [twice]: makes that many small blocks, and frees three quarters of them
// in no order, which leaves them on glibc's fast bins. With "twice", a double free has made a cycle
// at the far end of one bin.

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "target.h"

std::vector<void*> g_blocks;

int main(int argc, char** argv) {
  g_blocks.resize(std::strtol(argv[1], nullptr, 10));
  std::mt19937_64 random(1);
  for (void*& block : g_blocks) block = std::calloc(1, 24 + random() % 3 * 32);
  for (long lost = std::strtol(argv[2], nullptr, 10); lost > 0; --lost) used(std::calloc(1, 56));
  // The first seven fill the thread's cache, which would notice a double free.
  static std::array<void*, 9> first;
  for (void*& block : first) block = std::calloc(1, 24);
  for (void* const block : first) std::free(used(block));
  if (argc > 3) std::free(used(first[7]));
  std::ranges::shuffle(g_blocks, random);
  for (std::size_t index = g_blocks.size() / 4; index < g_blocks.size(); ++index)
    std::free(std::exchange(g_blocks[index], nullptr));
  serve([](Command) { say("ok"); });
  _exit(0);
}
