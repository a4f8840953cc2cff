#include "scan/heaps/mimalloc/page.h"

namespace heapspy {

bool add_mimalloc_page(SlabSurvey& survey, Address record, const MimallocPage& page) {
  if (page.block_size < word_size || page.used > page.capacity || page.capacity > page.reserved)
    return false;
  Slots slots(page.start, page.block_size, page.capacity);
  // 3.0.1 may put an aligned block on a list by the address that the program had.
  slots.may_link_inside = true;
  const auto free = slots.free_list(survey.memory, page.free);
  const auto local = slots.free_list(survey.memory, page.freed_locally);
  return free && local && *free + *local + page.used == page.capacity &&
         slots.free_list(survey.memory, page.freed_by_others.align_down(4)) &&
         survey.add_slab(record, slots);
}

}  // namespace heapspy
