// Times a warm unwind of 20 frames against a frame-pointer walk of the same stack in another
// process. Prints nanoseconds: each with the fetching of the stack, then each from a copy.

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "target/target.h"

namespace heapspy {
namespace {

constexpr std::size_t depth = 20;

std::size_t walk_frame_pointers(Address fp, StackMemory& stack, Backtrace& trace) {
  std::uint64_t next = fp.value();
  std::uint64_t pc = 0;
  for (trace.depth = 0; trace.depth < depth - 3 && stack.read(Address(next) + 8, pc) &&
                        stack.read(Address(next), next);) {
    trace.addresses[trace.depth++] = Address(pc);
  }
  return trace.depth;
}

template <typename Walk>
double nanoseconds(const Walk& walk) {
  constexpr int repeats = 2000;
  const Stopwatch watch;
  for (int count = 0; count < repeats; ++count) {
    if (walk() < depth - 3) std::abort();
    asm volatile("" : : : "memory");
  }
  return watch.elapsed().count() * 1e9 / repeats;
}

void measure(Pid child, const Registers& registers) {
  Target target(child);
  Backtrace trace;
  const Bytes bytes = target.process.read_bytes(registers.sp(), 8192);
  const auto with = [&](bool fetch, bool rules) {
    const auto walk = [&](StackMemory& stack) {
      return rules ? target.unwinder.unwind(registers, stack).depth
                   : walk_frame_pointers(registers.fp(), stack, trace);
    };
    return nanoseconds([&] {
      if (!fetch) {
        StackMemory copy(registers.sp(), bytes);
        return walk(copy);
      }
      StackMemory live(target.process);
      std::uint64_t first = 0;
      return live.read(registers.sp(), first) ? walk(live) : 0;
    });
  };
  std::array<std::vector<double>, 4> times;
  for (int round = 0; round < 101; ++round) {
    for (std::size_t way = 0; way < times.size(); ++way)
      times.at(way).push_back(with(way < 2, way % 2 == 0));
  }
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    fmt::print("{:.0f} ", each[each.size() / 2]);
  }
  fmt::print("\n");
}

// A child of fork has the same stack as its parent, and keeps it while it waits.
[[gnu::noinline]] void at_the_bottom() {
  const auto* const frame = static_cast<const std::uint64_t*>(__builtin_frame_address(0));
  Registers caller;
  caller.values[Registers::frame_pointer] = frame[0];
  caller.values[Registers::program_counter] = frame[1] - 1;
  caller.values[Registers::stack_pointer] = reinterpret_cast<std::uint64_t>(frame + 2);
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  measure(Pid{child}, caller);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

template <int Left>
[[gnu::noinline]] void descend() {
  std::array<volatile char, 32> locals{};
  if constexpr (Left == 0) {
    at_the_bottom();
  } else {
    descend<Left - 1>();
  }
  locals[0] = 1;
}

}  // namespace
}  // namespace heapspy

int main() {
  heapspy::descend<heapspy::depth - 5>();
  asm volatile("");
}
