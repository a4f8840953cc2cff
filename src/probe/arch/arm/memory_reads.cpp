#include "probe/memory_reads.h"

namespace heapspy {

// The code is not examined here, so the classes of GObjects go without their names.
MemoryReads find_memory_reads(ByteView /*code*/, Address /*from*/) {
  return {};
}

}  // namespace heapspy
