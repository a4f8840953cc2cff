#pragma once

#include <memory>

#include "symbols/elf_image.h"

namespace heapspy {

// For a module whose file is out of reach: an image made of its read-only segments, as loaded at
// `header`. It has the unwind tables, the build id and the dynamic symbols. Null if it is not ELF.
std::shared_ptr<ElfImage> read_image_from_memory(const MemoryReader& memory, Address header);

}  // namespace heapspy
