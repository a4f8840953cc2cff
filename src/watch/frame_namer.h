#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/report.h"
#include "symbols/module_names.h"
#include "symbols/perf_map.h"
#include "watch/observations.h"

namespace heapspy {

// What `names` knows of a frame: more than one, innermost first, where calls were inlined.
std::vector<Report::Frame> name_frame(const Report::Frame& frame, ModuleNames& names);

// Turns code locations into a report's frames, naming each only once.
class FrameNamer {
 public:
  FrameNamer(Observations& seen, std::vector<Report::Frame>& frames);

  // Indices into the frames; more of them than locations, where calls were inlined.
  Report::Stack name(std::span<const CodeLocation> stack);
  Report::Stack name(StackId stack) { return name(seen_.stacks.stack(stack).frames); }

  // "g_sessions" for a global, or module+offset. Empty if the address is in no module.
  std::optional<std::string> name_variable(Address address);
  // Empty if it is not known.
  std::optional<std::string> name_type(const BlockType& type);

  // Which file would give the frame a line, and how to get it, if it lacks one.
  std::optional<std::string> missing_names(const Report::Frame& frame) const;

 private:
  struct Span {
    std::uint32_t first;
    std::uint32_t count;
  };

  std::vector<Report::Frame> frames_at(CodeLocation location);
  const PerfMap& perf_map();
  const Module* module_with_data(Address address) const;
  ModuleNames& names_of(const Module& module);

  Observations& seen_;
  std::vector<Report::Frame>& frames_;
  std::optional<PerfMap> perf_map_;
  std::map<ModuleId, ModuleNames> names_;
  absl::flat_hash_map<std::pair<ModuleId, std::uint64_t>, Span> named_;
};

}  // namespace heapspy
