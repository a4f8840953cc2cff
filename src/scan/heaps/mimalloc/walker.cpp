#include "scan/heaps/mimalloc/walker.h"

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
  return is_there ? make_slab_walker(std::move(survey)) : nullptr;
}

}  // namespace

const HeapKind mimalloc_heap{"mimalloc", find_mimalloc_heap};

}  // namespace heapspy
