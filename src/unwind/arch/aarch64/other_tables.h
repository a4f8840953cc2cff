#pragma once

#include <optional>
#include <string_view>

#include "unwind/code_map.h"
#include "unwind/frame_layout.h"

namespace heapspy {

inline constexpr FrameRecord frame_record = FrameRecord::anywhere_in_frame;
// Compilers write tables unasked, so there is nothing to advise where one is missing.
inline constexpr std::string_view missing_table_advice;

// The kernel gives no table for the code to which signal handlers return.
class OtherTables {
 public:
  OtherTables(const Module& module, const DebugFileFinder& /*find_debug_file*/)
      : image_(*module.image) {}

  std::optional<FrameLayout> layout_at(std::uint64_t file_address) const;

 private:
  const ElfImage& image_;
};

}  // namespace heapspy
