#pragma once

#include <cstdint>
#include <optional>

#include "analysis/frame_namer.h"
#include "ledger/observations.h"
#include "probe/gobject_types.h"
#include "probe/probe.h"
#include "watch/options.h"

namespace heapspy {

// The process that is being watched, with what has been learned about it.
struct LiveProcess {
  LiveProcess(const WatchOptions& options, DebugFiles::Progress progress);

  void accept(Seconds time, const Event& event);

  // The first reading must come before the stub is mapped.
  void measure_size(Seconds now, bool stub_is_mapped);
  void measure_residency();
  // Renews the resident split and the limit, unless the process has gone.
  void measure_memory();

  // With the latest of what the target and the hooks know.
  const Observations& up_to_date();
  NameSources name_sources();

  Observations observed;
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
