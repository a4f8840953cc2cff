// Calls functions that start with each kind of instruction that depends on its own address, or is
// otherwise awkward to move. Each returns a new block only if that instruction did its work.
// "run N" calls each N times. "guard" turns BTI on for them, and answers 1 if it could.

#include <sys/mman.h>

#include <span>

#include "../targets/target.h"

using Allocate = void*(std::size_t);

extern "C" {
extern Allocate* const functions_start[];
extern Allocate* const functions_end[];
extern char code_start[];
extern char code_end[];
}

// The blocks are never touched, so any distinct addresses will do.
SITE void* take(std::size_t size) {
  static std::uintptr_t next = 1 << 20;
  return reinterpret_cast<void*>(next += size);
}

SITE void call_each() {
  for (Allocate* allocate : std::span(functions_start, functions_end)) {
    require(allocate(32) != nullptr, "a block");
  }
}

int main() {
  serve([](Command command) {
    constexpr int guarded = PROT_READ | PROT_EXEC | 0x10;
    if (command.word == "guard")
      return say("guarded", mprotect(code_start, code_end - code_start, guarded) == 0);
    for (long round = 0; round < command.number; ++round) call_each();
    say("called", functions_end - functions_start);
  });
}
