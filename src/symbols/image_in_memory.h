#pragma once

#include <memory>

#include "symbols/elf_image.h"

namespace heapspy {

inline constexpr std::uint64_t largest_image_in_memory = 512 << 20;

// For a module whose file is out of reach: an image made of its read-only segments, as loaded at
// `header`. It has the unwind tables, the build id and the dynamic symbols. Null if it is not ELF,
// or a segment is larger than `largest`, or further into the file.
std::shared_ptr<ElfImage> read_image_from_memory(const MemoryReader& memory, Address header,
                                                 std::uint64_t largest = largest_image_in_memory);

}  // namespace heapspy
