#pragma once

// Reading and writing large files that are mostly zeros.

#include <cstdint>
#include <functional>
#include <span>

#include "base/descriptor.h"
#include "base/memory_reader.h"

namespace heapspy {

std::uint64_t size_of(const Descriptor& file);

// Short only at the end of the file, or after an error.
std::size_t read_at(const Descriptor& file, std::uint64_t offset, std::span<std::byte> into);

// The first offset from this one on that is not in a hole.
std::uint64_t skip_hole(const Descriptor& file, std::uint64_t offset);

// Gives the start and end of each run of pages that are not all zeros.
void for_each_filled_run(ByteView pages,
                         const std::function<void(std::size_t, std::size_t)>& visit);

}  // namespace heapspy
