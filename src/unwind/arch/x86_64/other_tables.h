#pragma once

#include <optional>
#include <string_view>

#include "unwind/code_map.h"
#include "unwind/frame_layout.h"

namespace heapspy {

inline constexpr FrameRecord frame_record = FrameRecord::at_end_of_frame;
// Compilers write tables unasked, so there is nothing to advise where one is missing.
inline constexpr std::string_view missing_table_advice;

// .eh_frame describes every frame.
class OtherTables {
 public:
  OtherTables(const Module& /*module*/, const DebugFileFinder& /*find_debug_file*/) {}

  static std::optional<FrameLayout> layout_at(std::uint64_t /*file_address*/) { return {}; }
};

}  // namespace heapspy
