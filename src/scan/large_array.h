#pragma once

#include <sys/mman.h>
#include <new>
#include <vector>

namespace heapspy {

// For arrays that are read at random: with huge pages, each read misses the TLB far less often.
// Room that is never written takes no memory.
template <typename Item>
struct HugePageAllocator {
  using value_type = Item;

  HugePageAllocator() = default;
  template <typename Other>
  explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}

  Item* allocate(std::size_t count) {
    constexpr std::size_t worth_it = 8 << 20;
    const std::size_t size = count * sizeof(Item);
    void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    if (size >= worth_it) madvise(start, size, MADV_HUGEPAGE);
    return static_cast<Item*>(start);
  }
  void deallocate(Item* start, std::size_t count) { munmap(start, count * sizeof(Item)); }
  bool operator==(const HugePageAllocator&) const = default;
};

template <typename Item>
using LargeArray = std::vector<Item, HugePageAllocator<Item>>;

}  // namespace heapspy
