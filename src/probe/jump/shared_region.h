#pragma once

#include <linux/futex.h>

#include <cstdint>

#include "base/descriptor.h"
#include "probe/stub/layout.h"

namespace heapspy {

// heapspy's own mapping of the region. While it lives, the region names heapspy as its owner,
// and the kernel takes the name off if heapspy dies.
class SharedRegion {
 public:
  // For heapspy's main thread, before any is made.
  static void prepare();

  // Sizes and seals the file, so that the target cannot take the memory away.
  SharedRegion(const Descriptor& file, std::uint64_t file_size);
  SharedRegion(const SharedRegion&) = delete;
  SharedRegion& operator=(const SharedRegion&) = delete;
  ~SharedRegion();

  stub::Shared& shared() const { return region_->shared; }
  std::uint64_t inode() const { return inode_; }

  // Allocates most of the memory, so that it is charged to heapspy and not to the target.
  void populate() const;

 private:
  robust_list& list_node() const;

  stub::Region* region_ = nullptr;
  std::uint64_t inode_ = 0;
};

}  // namespace heapspy
