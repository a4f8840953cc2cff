// Behaves, at a steady rate, in each of the ways that its arguments name.

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstring>

#include "target.h"

namespace {

template <std::size_t Size>
void replace_in(std::array<void*, Size>& slots, long step, void* block) {
  std::free(slots[step % Size]);
  slots[step % Size] = std::memset(block, 1, 200);
}

[[gnu::always_inline]] inline void* inlined_copy() {
  return used(std::malloc(400));  // The leaking line.
}

}  // namespace

SITE void* xmalloc(std::size_t size) {
  void* const block = std::malloc(size);
  require(block != nullptr, "malloc");
  return block;
}

SITE void churn(long step) {
  std::free(used(xmalloc(32 + step % 8 * 32)));
}
// With the same wrapper, sizes and stack height as `churn`.
SITE void rare_leak(long step) {
  used(xmalloc(32 + step % 8 * 32));
}
SITE void leak(long /*step*/) {
  std::memset(inlined_copy(), 1, 400);
  used(0);
}
SITE void sometimes_leak(long step) {
  void* const block = used(xmalloc(200));
  if (step % 20 != 0) std::free(block);
}
SITE void fill_cache(long step) {
  static std::array<void*, 4000> cache;
  replace_in(cache, step, used(std::malloc(200)));
}
SITE void replace_old_entries(long step) {
  static std::array<void*, 200'000> cache;
  replace_in(cache, step, used(std::malloc(200)));
}
SITE void collect_now_and_then(long step) {
  static std::array<void*, 6000> garbage;
  const std::size_t slot = step % garbage.size();
  for (std::size_t index = 0; slot == 0 && index < garbage.size(); ++index)
    std::free(garbage[index]);
  garbage[slot] = used(std::malloc(200));
}
SITE void grow_buffer(long step) {
  static void* buffer;
  buffer = used(std::realloc(buffer, (step + 1) * 1000));
}
SITE void grow_private_heap(long /*step*/) {
  constexpr std::size_t size = 65536;
#ifdef SYS_mmap2
  constexpr long map = SYS_mmap2;
#else
  constexpr long map = SYS_mmap;
#endif
  const long pages =
      syscall(map, 0L, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
  std::memset(reinterpret_cast<void*>(pages), 1, size);
}

SITE void one_in_a_million(long step) {
  (step % 1'000'000 == 999'999 ? rare_leak : churn)(step);
  used(0);
}
SITE void one_in_ten_million(long step) {
  (step % 10'000'000 == 9'999'999 ? rare_leak : churn)(step);
  used(0);
}
// Nothing tells the blocks that leak from the others of their line.
SITE void hot_leak(long step) {
  void* const block = used(std::calloc(1, 200));
  if (step % 10'000 != 0) std::free(block);
}

namespace {

struct Behaviour {
  std::string_view name;
  double per_second;
  void (*step)(long);
};
constexpr auto behaviours = std::to_array<Behaviour>({
    {"churn", 500'000, churn},
    {"heavy-churn", 3'000'000, churn},
    {"quiet", 300, churn},
    {"leak", 1000, leak},
    {"rare-leak", 2'000'000, one_in_a_million},
    {"rarest-leak", 2'000'000, one_in_ten_million},
    {"hot-leak", 450'000, hot_leak},
    {"sometimes-leak", 100'000, sometimes_leak},
    {"cache", 10'000, fill_cache},
    {"full-cache", 10'000, replace_old_entries},
    {"sawtooth", 10'000, collect_now_and_then},
    {"buffer", 100, grow_buffer},
    {"private", 100, grow_private_heap},
});

void* behave(void* index) {
  const Behaviour& behaviour = behaviours[reinterpret_cast<std::size_t>(index)];
  for (long step = 0; behaviour.name == "full-cache" && step < 200'000; ++step)
    behaviour.step(step);
  at_rate(behaviour.per_second, behaviour.step);
}

}  // namespace

int main(int argc, char** argv) {
  for (int argument = 1; argument < argc; ++argument) {
    for (long index = 0; index < std::ssize(behaviours); ++index) {
      if (behaviours[index].name == argv[argument]) start_thread(behave, index);
    }
  }
  serve([](Command) { say("ok"); });
}
