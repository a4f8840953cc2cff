// Has a heap with blocks in use and free ones, and does nothing.

#include <cstring>

#include "target.h"

int main() {
  for (int index = 0; index < 1000; ++index) {
    void* const block = used(std::memset(std::malloc(16 + index), index, 16 + index));
    if (index % 3 == 0) std::free(block);
  }
  serve([](Command) { say("ok"); });
}
