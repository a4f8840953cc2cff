// "scribble SEED" fills all of heapspy's shared memory that it can write with noise, as a wild
// pointer might, and does not allocate afterwards. "name" allocates from a function with control
// characters in its name.

#include <fcntl.h>

#include <cstring>

#include "target.h"

extern "C" void oddly_named() asm("\"evil\x1b[2J\x07\xff<b>\"");
[[gnu::noinline]] void oddly_named() {
  used(std::malloc(100));
}

namespace {

void scribble(std::uint64_t random) {
  static std::array<char, 1 << 16> maps;
  const int file = open("/proc/self/maps", O_RDONLY);
  for (ssize_t size = 0, count = 0; (count = read(file, &maps[size], maps.size() - size - 1)) > 0;)
    size += count;
  close(file);
  for (char* line = std::strtok(maps.data(), "\n"); line != nullptr;
       line = std::strtok(nullptr, "\n")) {
    if (std::strstr(line, "memfd:heapspy") == nullptr || std::strstr(line, "rw-s") == nullptr)
      continue;
    char* rest = nullptr;
    auto* const words = reinterpret_cast<std::uint32_t*>(std::strtoul(line, &rest, 16));
    const std::size_t count =
        reinterpret_cast<std::uint32_t*>(std::strtoul(rest + 1, nullptr, 16)) - words;
    // Small numbers make more records look real.
    const std::uint32_t mask = std::array{3U, 0xfffU, ~0U}[random % 3];
    for (std::size_t index = 0; index < count; ++index) {
      if (next_random(random) % 4 != 0) words[index] = next_random(random) * 3 & mask;
    }
  }
}

}  // namespace

int main() {
  serve([](Command command) {
    if (command.word == "scribble") scribble(command.number);
    if (command.word == "name") oddly_named();
    say("done");
  });
}
