#pragma once

namespace heapspy {

// Whether the layouts of the allocators that keep slabs have been checked on this processor.
inline constexpr bool slab_layouts_are_known = true;

}  // namespace heapspy
