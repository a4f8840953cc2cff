// one_new WHAT [SIZE]: as one_block.c, with new and the C++ library's streams.

#include <iostream>
#include <string>

#include "target.h"

namespace {

[[gnu::noinline]] void use_block(std::size_t size, bool frees) {
  const char* const block = used(new char[size]());
  if (frees) delete[] block;
}

// The allocator's frames have left the block's address on the stack.
[[gnu::noinline]] void wipe_stack() {
  std::array<char, 16384> frames{};
  used(frames.data());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) use_block(std::stoul(argv[2]), std::string(argv[1]) == "free");
  wipe_stack();
  std::cout << "ready\n" << std::flush;
  std::cin.get();
}
