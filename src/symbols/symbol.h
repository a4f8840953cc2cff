#pragma once

#include <cstdint>
#include <string_view>

namespace heapspy {

struct Symbol {
  std::string_view name;  // Lives as long as the image.
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  bool is_function = false;
  bool is_global = false;
  std::uint8_t mode = 0;  // What a pointer to it adds to its address: 1 for Thumb code.
};

}  // namespace heapspy
