// "framed" and "frameless" allocate from code that is made at run time, with and without a frame
// pointer, and answer with its address.

#include <sys/mman.h>

#include <cstring>

#include "target.h"

SITE void* call_generated(std::string_view code) {
  void* const page =
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, code.data(), code.size());
  used(reinterpret_cast<void* (*)(std::size_t, void* (*)(std::size_t))>(page)(100, std::malloc));
  return page;
}

int main() {
  // push %rbp; mov %rsp,%rbp (or set %ebp to 1); call *%rsi; pop %rbp; ret
  constexpr std::string_view framed = "\x55\x48\x89\xe5\xff\xd6\x5d\xc3";
  constexpr std::string_view frameless = "\x55\x31\xed\xff\xc5\xff\xd6\x5d\xc3";
  serve([&](Command command) {
    say("at",
        reinterpret_cast<long>(call_generated(command.word == "framed" ? framed : frameless)));
  });
}
