#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "ledger/observations.h"
#include "report/report.h"
#include "symbols/module_names.h"
#include "symbols/perf_map.h"

namespace heapspy {

// What `names` knows of a frame: more than one, innermost first, where calls were inlined.
std::vector<Report::Frame> name_frame(const Report::Frame& frame, ModuleNames& names);

// By module, build id and offset, from an earlier report.
using KnownFrames =
    std::map<std::tuple<std::string, std::string, std::uint64_t>, std::vector<Report::Frame>>;
// Another process may have another build at the same path, which only a build id would show.
enum class FramesFor : std::uint8_t { same_process, any_process };
void remember_frames(const Report& report, KnownFrames& known,
                     FramesFor use = FramesFor::same_process);

struct NameSources {
  DebugFiles& debug_files;
  // The module's file, or null.
  std::function<std::shared_ptr<ElfImage>(ModuleId)> image_of;
  std::optional<std::uint32_t> inner_pid;  // Which names its perf map.
  const KnownFrames* known_frames = nullptr;
};

// Turns code locations into a report's frames, naming each only once.
class FrameNamer {
 public:
  FrameNamer(const Observations& observed, const NameSources& sources,
             std::vector<Report::Frame>& frames);

  // Indices into the frames; more of them than locations, where calls were inlined.
  Report::Stack name(std::span<const CodeLocation> stack);
  Report::Stack name(StackId stack) { return name(observed_.stacks.stack(stack).frames); }

  // "g_sessions" for a global, or module+offset. Empty if the address is in no module.
  std::optional<std::string> name_variable(Address address);
  // Empty if it is not known.
  std::optional<std::string> name_type(const BlockType& type);

  // Which file would give the frame a line, and how to get it, if it lacks one.
  std::optional<Notice> missing_names(const Report::Frame& frame) const;

 private:
  struct Span {
    std::uint32_t first;
    std::uint32_t count;
  };

  std::vector<Report::Frame> frames_at(CodeLocation location);
  const PerfMap& perf_map();
  Report::Frame script_frame(std::uint64_t index) const;
  ModuleId module_with_data(Address address) const;
  ModuleNames& names_of(ModuleId id);

  const Observations& observed_;
  const NameSources& sources_;
  std::vector<Report::Frame>& frames_;
  std::optional<PerfMap> perf_map_;
  std::map<ModuleId, ModuleNames> names_;
  absl::flat_hash_map<std::pair<ModuleId, std::uint64_t>, Span> named_;
};

}  // namespace heapspy
