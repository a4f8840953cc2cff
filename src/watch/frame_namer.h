#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <span>
#include <vector>

#include "probe/hook.h"
#include "probe/loaded_modules.h"
#include "report/report.h"
#include "symbols/module_names.h"

namespace heapspy {

// Turns code locations into a report's frames, naming each only once.
class FrameNamer {
 public:
  FrameNamer(const LoadedModules& modules, DebugFiles& debug_files, std::span<const Hook> hooks,
             std::vector<Report::Frame>& frames);

  // Indices into the frames; more of them than locations, where calls were inlined.
  std::vector<std::uint32_t> name(std::span<const CodeLocation> stack);

  // What would give names to the code at this location, if it lacks lines.
  std::optional<std::string> missing_names(CodeLocation location);

 private:
  struct Span {
    std::uint32_t first;
    std::uint32_t count;
  };

  ModuleNames& names_of(const Module& module);
  Span add_frames(CodeLocation location);

  const LoadedModules& modules_;
  std::vector<Report::Frame>& frames_;
  DebugFiles& debug_files_;
  std::map<ModuleId, ModuleNames> names_;
  absl::flat_hash_map<std::pair<ModuleId, std::uint64_t>, Span> named_;
};

}  // namespace heapspy
