// hidden_roots huge: the only pointers to 100 blocks are in shared huge pages.
// hidden_roots stacks: 8 threads each lose 100 blocks of 777 bytes, whose addresses stay in a part
// of the stack that has been left, and touch 1 MiB of it. Their guards are made as glibc 2.42 makes
// them, so that the stacks are one mapping. It says "unsupported" if the kernel cannot do that.
// hidden_roots halves: three large blocks each lie across a multiple of 4 GiB. The stack points
// into one, and a global to the multiple itself in another. Of the third's address, only upper
// halves are left on the stack.

#include <sys/mman.h>

#include "target.h"

namespace {

pthread_barrier_t done;
bool is_supported = true;

[[gnu::noinline]] void lose_deep_down() {
  std::array<void*, (1 << 20) / sizeof(void*)> slots;
  slots.fill(nullptr);
  for (std::size_t index = 0; index < 100; ++index) used(slots.data())[index] = std::calloc(1, 777);
  used(slots.data());
}

void* run(void* /*argument*/) {
  lose_deep_down();
  pthread_barrier_wait(&done);
  while (true) pause();
}

void turn_guard_into_region(pthread_t thread) {
  constexpr int guard_install = 102;
  pthread_attr_t attributes;
  void* stack = nullptr;
  std::size_t size = 0;
  std::size_t guard = 0;
  pthread_getattr_np(thread, &attributes);
  pthread_attr_getstack(&attributes, &stack, &size);
  pthread_attr_getguardsize(&attributes, &guard);
  pthread_attr_destroy(&attributes);
  char* const start = static_cast<char*>(stack) - guard;
  is_supported &= madvise(start, guard, guard_install) == 0 &&
                  mprotect(start, guard, PROT_READ | PROT_WRITE) == 0;
}

void make_stacks() {
  std::array<pthread_t, 8> threads{};
  pthread_barrier_init(&done, nullptr, threads.size() + 1);
  for (pthread_t& thread : threads) thread = start_thread(run, 0, 2 << 20);
  pthread_barrier_wait(&done);
  for (const pthread_t thread : threads) turn_guard_into_region(thread);
}

void hold_in_huge_pages() {
  void* const pages = mmap(nullptr, 2 << 20, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
  is_supported = pages != MAP_FAILED;
  for (int index = 0; is_supported && index < 100; ++index)
    static_cast<void**>(pages)[index] = std::calloc(1, 777);
}

std::uint64_t held_by_alignment;

// Returns the multiple. The only gap that the block fits into is made around it.
[[gnu::noinline]] std::uint64_t allocate_across_multiple(std::size_t size) {
  constexpr std::uint64_t period = std::uint64_t{1} << 32;
  constexpr std::size_t slack = 1 << 20;
  char* const reserve = static_cast<char*>(mmap(nullptr, static_cast<std::size_t>(2 * period),
                                                PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::uint64_t start = reinterpret_cast<std::uintptr_t>(reserve);
  const std::uint64_t multiple = (start + size + period) / period * period;
  munmap(reserve + (multiple - start) - size / 2, size + 4 * slack);
  const std::uint64_t block = reinterpret_cast<std::uintptr_t>(used(std::malloc(size)));
  if (multiple - block >= size) std::abort();
  return multiple;
}

[[noreturn]] void hold_halves() {
  constexpr std::size_t mib = 1 << 20;
  const std::uint64_t lost = allocate_across_multiple(64 * mib);
  std::array words = {lost, lost + 1, lost - 1, allocate_across_multiple(80 * mib) + mib};
  *used(&held_by_alignment) = allocate_across_multiple(96 * mib);
  used(words.data());
  serve([&](Command) { used(words.data()); });
  _exit(0);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::free(used(std::malloc(1)));
  if (std::string_view(argv[1]) == "halves") hold_halves();
  (std::string_view(argv[1]) == "huge" ? hold_in_huge_pages : make_stacks)();
  serve([](Command) { say(is_supported ? "supported" : "unsupported"); });
  _exit(0);
}
