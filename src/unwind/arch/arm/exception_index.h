#pragma once

#include <optional>

#include "symbols/elf_image.h"
#include "unwind/frame_layout.h"

namespace heapspy {

// From .ARM.exidx, as the Exception Handling ABI lays it out. It holds between a function's
// prologue and its epilogue. Empty where the function has no table.
std::optional<FrameLayout> read_exception_index(const ElfImage& image, std::uint64_t file_address);

}  // namespace heapspy
