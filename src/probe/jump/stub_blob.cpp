#include "probe/jump/stub_blob.h"

asm(".pushsection .rodata\n"
    "heapspy_blob_start: .incbin \"" HEAPSPY_STUB_BLOB
    "\"\n"
    "heapspy_blob_end:\n"
    ".popsection");

// NOLINTBEGIN(modernize-avoid-c-arrays): only the assembler knows the size.
extern "C" [[gnu::visibility("hidden")]] const std::uint8_t heapspy_blob_start[];
extern "C" [[gnu::visibility("hidden")]] const std::uint8_t heapspy_blob_end[];
// NOLINTEND(modernize-avoid-c-arrays)

namespace heapspy {

ByteView stub_blob() {
  return {heapspy_blob_start, heapspy_blob_end};
}

}  // namespace heapspy
