#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <variant>

#include "analysis/frame_namer.h"
#include "attach/follower.h"
#include "attach/procfs.h"
#include "base/clock.h"
#include "base/field_name.h"
#include "base/heap_inspector.h"
#include "base/ids.h"
#include "base/type_hint.h"
#include "probe/probe.h"
#include "probe_arch/displaced_code.h"
#include "record/destination.h"
#include "report/report.h"

namespace heapspy {

struct ScanOptions {
  enum class When : std::uint8_t { automatic, always, never };

  When when = When::automatic;
  Seconds max_pause{0.1};
  bool stopped = false;  // The process is held for the whole scan.
  bool show_contents = false;
  bool skips_holders = false;
  std::optional<std::size_t> jobs;
  std::vector<TypeHint> type_hints;
  HeapQuestions questions;
  // Between scans while the watch goes on. It doubles after each, from the first to the longest.
  struct Periods {
    Seconds first;
    Seconds longest;
  };
  std::optional<Periods> periods;
  // One more is made when memory first passes a size, or a share of its limit.
  struct ShareOfLimit {
    double share;
  };
  using Threshold = std::variant<std::uint64_t, ShareOfLimit>;
  std::optional<Threshold> above;
};

struct WatchOptions {
  Pid pid{};
  std::optional<Seconds> duration;
  Breakpoints breakpoints = has_jump_breakpoints ? Breakpoints::jump : Breakpoints::trap;
  bool follow_children = false;
  DebugSearch debug_search;
  HookOptions hooks;
  SamplingPolicy sampling;
  Seconds min_age{};
  ScanOptions scan;
  bool looks_for_drops = true;
  std::optional<FieldName> count_field;
  std::vector<std::string> only;  // Patterns for the programs to watch, under `run`.
  Pid program{};                  // The process that `run` itself has started.
  // These are set for each program under `run`, which has not run yet.
  Follower* follower = nullptr;
  bool is_forked = false;
  const KnownFrames* known_frames = nullptr;  // From the programs before it.
  std::shared_ptr<Destination> recording;
  bool wants_report =
      true;  // If not, it has only the process and the warnings about the recording.

  bool is_from_start() const { return follower != nullptr; }
  bool has_outlived_program() const {
    return is_from_start() && pid != program && !find_live_thread(program);
  }

  // A device that only records has little memory to spare.
  std::size_t table_size(std::size_t usual) const { return wants_report ? usual : usual / 8; }

  bool counts_references() const {
    return std::ranges::any_of(hooks.private_functions, [](const AllocatorFunction& function) {
      return function.signature.counts_references();
    });
  }
};

}  // namespace heapspy
