#include "scan/heaps/jemalloc/walker.h"

#include <algorithm>
#include <map>

#include "scan/heaps/jemalloc/caches.h"
#include "scan/heaps/jemalloc/extents.h"
#include "scan/heaps/slabs/walker.h"
#include "scan_arch/layouts.h"

namespace heapspy {
namespace {

// The memory in which jemalloc 5 keeps its records. They have the address of the first block of
// each slab, and of every large block, so as a root they would hold them all.
struct JemallocBase {
  std::vector<AddressRange> blocks;
  std::vector<AddressRange> records;
};

JemallocBase find_jemalloc_base(const ProcessImage& image) {
  // base_block_t. It starts a block of whole huge pages, and says how much is unused.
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

  JemallocBase base;
  for_each_boundary(image, huge_page, [&](Address start) {
    const auto block = image.read<BaseBlock>(start);
    if (block && block->size % huge_page == 0 && block->next % huge_page == 0 &&
        Address(block->unused) > start && block->unused_size < block->size &&
        Address(block->unused) + block->unused_size == start + block->size) {
      base.blocks.push_back({start, start + block->size});
      base.records.push_back({start + (block->next == 0 ? with_hooks : 0), start + block->size});
    }
  });
  return base;
}

std::unique_ptr<HeapWalker> find_jemalloc_heap(const ProcessImage& image,
                                               const RangeSet& /*taken*/) {
  JemallocBase found = find_jemalloc_base(image);
  const RangeSet base(std::move(found.blocks));
  if (base.ranges().empty()) return nullptr;
  SlabSurvey survey(image);
  survey.heap.records = std::move(found.records);
  survey.heap.is_unknown = !slab_layouts_are_known;
  if (survey.heap.is_unknown) return make_slab_walker(std::move(survey));

  // A process may have several copies of jemalloc, each with its own tables.
  const AddressRange hull{base.ranges().front().start, base.ranges().back().end};
  std::map<Address, Address> global_of_table;
  for_each_global_word(image, [&](Address place, std::uint64_t word) {
    if (hull.contains(Address(word)) && base.contains(Address(word)))
      global_of_table.emplace(word, place);
  });
  std::map<Address, JemallocRelease> release_of_module;
  for (const auto& [table, place] : global_of_table) {
    if (const auto release = add_jemalloc_extents(survey, base, table))
      release_of_module.emplace(globals_around(image, place).start, *release);
  }
  survey.heap.is_unknown |= release_of_module.empty();
  for (const auto& [module, release] : release_of_module)
    add_jemalloc_caches(survey, base, release, globals_around(image, module));
  return make_slab_walker(std::move(survey));
}

}  // namespace

const HeapKind jemalloc_heap{"jemalloc", find_jemalloc_heap};

}  // namespace heapspy
