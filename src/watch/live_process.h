#pragma once

#include <cstdint>
#include <optional>

#include "analysis/frame_namer.h"
#include "ledger/observations.h"
#include "pools/pool_search.h"
#include "probe/gobject_types.h"
#include "probe/probe.h"
#include "watch/copy_meter.h"
#include "watch/options.h"
#include "watch/page_meter.h"
#include "watch/unread_rise.h"

namespace heapspy {

// These two serve for a core too.
ResidentSplit split_resident(std::span<const MappingUsage> usage);
void add_module(const Module& module, const HookOptions& options,
                std::vector<KnownModule>& modules);

// The process that is being watched, with what has been learned about it.
struct LiveProcess {
  LiveProcess(const WatchOptions& options, DebugFiles::Progress progress);

  void accept(Seconds time, const Event& event);

  // measure_memory has to come first.
  void measure_size(Seconds now);
  // For a process that has died: adds what it has allocated since its size was last read.
  void infer_last_size(Seconds now);
  // Renews the resident split, the copied pages and the limit, unless the process has gone.
  void measure_memory(Seconds now);

  // With the latest of what the target and the hooks know.
  const Observations& up_to_date();
  NameSources name_sources();

  Observations observed;
  PageMeter pages{observed};
  CopyMeter copies{observed};
  Target target;
  DebugFiles debug_files;
  PoolSearch pools{observed, target, debug_files};
  std::optional<HookSet> hooks;
  StackTable stack_table;
  KnownFrames known_frames;
  EventSink* listener = nullptr;  // Gets each event, just after the observations have.

 private:
  void describe_code();
  void note_size(Seconds now, const MemoryUsage& usage);

  const HookOptions hook_options_;
  std::optional<std::uint32_t> inner_pid_;
  std::optional<GObjectTypes> gobject_types_;
  std::optional<Seconds> first_processor_time_;
  MemoryUsage size_in_split_;  // The reading that the split has been brought up to.
  UnreadRise unread_rise_;
  std::uint64_t own_shared_bytes_ = 0;
};

}  // namespace heapspy
