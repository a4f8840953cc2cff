#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "base/scan_result.h"
#include "scan/reachability.h"

namespace heapspy {

// Python does not free all that it has when it exits. Its interned strings are immortal, and
// extension modules keep a reference too many to much of what they set up, so that those objects
// outlive their modules. At the exit they look like any leak. But they were in use until the
// interpreter took itself apart, and so their counts have fallen since that began, while the count
// of a leaked object never changes.
class PythonShutdown {
 public:
  struct Abandoned {
    std::uint64_t bytes = 0;
    std::uint64_t blocks = 0;
  };

  // `heap` has been scanned just before the interpreter takes itself apart.
  void note(const ProcessImage& image, const Heap& heap);
  // The registers or frames of a daemon thread that the interpreter ends without any clean-up.
  void note_dropped_pointers(ByteView words);

  // Of the unreached blocks, marks as `abandoned` the immortal strings, the objects whose counts
  // have fallen, what such threads had, and what all those lead to. Anything else that has been
  // dropped since is still a leak, as when an object's destructor forgets a buffer.
  Abandoned mark_abandoned(const ProcessImage& image, Heap& heap, Reachability& reachability) const;

  // With the name that the class had then, which may be gone by now.
  const BlockType& as_before(const BlockType& type) const;

 private:
  struct HeldObject {
    Address block;
    std::uint32_t count;
  };

  std::vector<HeldObject> held_;  // In address order.
  Bytes dropped_;
  absl::flat_hash_map<Address, BlockType> classes_;
};

}  // namespace heapspy
