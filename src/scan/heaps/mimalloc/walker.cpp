#include "scan/heaps/mimalloc/walker.h"

#include "scan/heaps/mimalloc/main_heap.h"
#include "scan/heaps/mimalloc/page_map.h"
#include "scan/heaps/mimalloc/segments.h"
#include "scan/heaps/slabs/walker.h"
#include "scan_arch/layouts.h"

namespace heapspy {
namespace {

std::unique_ptr<HeapWalker> find_mimalloc_heap(const ProcessImage& image,
                                               const RangeSet& /*taken*/) {
  if (!slab_layouts_are_known) return nullptr;
  SlabSurvey survey(image);
  bool is_there = add_mimalloc_page_maps(survey);
  is_there |= add_mimalloc_segments(survey);
  if (survey.heap.slabs.empty()) {
    const MimallocUse use = find_mimalloc_use(image);
    if (!is_there && use == MimallocUse::absent) return nullptr;
    survey.heap.is_unknown =
        use == MimallocUse::has_pages || (!is_there && use == MimallocUse::has_segments);
  }
  return make_slab_walker(std::move(survey));
}

}  // namespace

const HeapKind mimalloc_heap{"mimalloc", find_mimalloc_heap};

}  // namespace heapspy
