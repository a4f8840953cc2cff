#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "unwind/code_map.h"
#include "unwind/frame_layout.h"

namespace heapspy {

inline constexpr FrameRecord frame_record = FrameRecord::none;
inline constexpr std::string_view missing_table_advice =
    "Build it with -funwind-tables, or put its debug information where heapspy runs";

// .ARM.exidx is there for exceptions, so C has none unless asked, nor has most of the C library.
// .debug_frame comes with -g, and may be in a separate file. A stack often needs both.
class OtherTables {
 public:
  OtherTables(const Module& module, DebugFileFinder find_debug_file)
      : module_(module), find_debug_file_(std::move(find_debug_file)) {}

  std::optional<FrameLayout> layout_at(std::uint64_t file_address) const;

 private:
  struct DebugFrames {
    std::shared_ptr<ElfImage> image;
    std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{nullptr, dwarf_end};
  };

  bool starts_thread(std::uint64_t file_address) const;
  Dwarf_CFI* debug_frames() const;

  const Module& module_;
  DebugFileFinder find_debug_file_;
  mutable std::optional<DebugFrames> debug_frames_;  // Read when first needed.
};

}  // namespace heapspy
