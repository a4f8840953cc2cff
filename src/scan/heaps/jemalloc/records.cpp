#include "scan/heaps/jemalloc/records.h"

#include "base_arch/registers.h"

namespace heapspy {

std::vector<AddressRange> find_jemalloc_records(const ProcessImage& image) {
  // jemalloc 5's base_block_t. It starts a block of whole huge pages, and says how much is unused.
  struct BaseBlock {
    MachineWord size;
    MachineWord next;
    std::uint64_t bits;
    MachineWord unused;
    MachineWord unused_size;
  };
  constexpr std::uint64_t huge_page = 2 << 20;
  // An arena's first block begins with the hooks that the program has given it.
  constexpr std::uint64_t with_hooks = 1024;

  std::vector<AddressRange> records;
  for (const AddressRange range : image.occupied.ranges()) {
    for (Address start = range.start.align_up(huge_page); range.contains(start);
         start = start + huge_page) {
      const auto block = image.read<BaseBlock>(start);
      if (block && block->size % huge_page == 0 && block->next % huge_page == 0 &&
          Address(block->unused) > start + with_hooks && block->unused_size < block->size &&
          Address(block->unused) + block->unused_size == start + block->size)
        records.push_back({start + with_hooks, start + block->size});
    }
  }
  return records;
}

}  // namespace heapspy
