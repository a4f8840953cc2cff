// large_heap SHAPE BLOCKS [THREADS]: that many blocks of about 107 bytes, and a thousand more that
// are lost. They are held by an "array", a shuffled "list", or a "graph" in which every word is a
// pointer. The other threads allocate now and then.

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>
#include <vector>

#include "target.h"

void** g_first;

int main(int argc, char** argv) {
  const std::string_view shape = argv[1];
  std::vector<void**> blocks(std::strtol(argv[2], nullptr, 10));
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    blocks[index] = static_cast<void**>(std::calloc(1, index % 3 == 0 ? 88 : 104));
    if (index % (blocks.size() / 1000) == 0) used(std::calloc(1, 200));
  }
  std::mt19937_64 random(1);
  if (shape != "array") {
    std::ranges::shuffle(blocks, random);
    for (void** block : blocks) {
      block[0] = static_cast<void*>(std::exchange(g_first, block));
      for (int word = 1; shape == "graph" && word < 11; ++word)
        block[word] = static_cast<void*>(blocks[random() % blocks.size()]);
    }
    blocks = std::vector<void**>();
  }
  for (long left = argc > 3 ? std::strtol(argv[3], nullptr, 10) : 1; left > 1; --left) {
    start_thread([](void*) -> void* {
      while (usleep(10000) == 0) std::free(used(std::malloc(100)));
      return nullptr;
    });
  }
  serve([&](Command) { say("done", used(blocks.data()) != nullptr); });
}
