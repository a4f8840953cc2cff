#pragma once

#include <optional>
#include <vector>

#include <cstdint>
#include "analysis/frame_namer.h"
#include "ledger/observations.h"
#include "probe/gobject_types.h"
#include "probe/probe.h"
#include "watch/options.h"

namespace heapspy {

// The process that is being watched, with what has been learned about it.
struct Subject final : Observations {
  Subject(const WatchOptions& options, DebugFiles::Progress progress);

  void accept(Seconds time, const Event& event) override;

  // The first reading must come before the stub is mapped.
  void measure_size(Seconds now, bool stub_is_mapped);
  void measure_residency();
  // Renews `split` and `limit`, unless the process has gone.
  std::vector<MappingUsage> measure_memory();
  // Brings the observations up to date with the target and the hooks.
  void take_notes();

  NameSources name_sources();

  Target target;
  DebugFiles debug_files;
  std::optional<HookSet> hooks;
  StackTable stack_table;
  KnownFrames known_frames;
  EventSink* listener = nullptr;  // Gets each event, just after the observations have.

 private:
  void describe_code();

  std::optional<std::uint32_t> inner_pid_;
  std::optional<GObjectTypes> gobject_types_;
  std::optional<Seconds> first_processor_time_;
};

}  // namespace heapspy
