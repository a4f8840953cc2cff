#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ledger/ledger.h"
#include "probe/probe.h"
#include "watch/memory_gauge.h"
#include "watch/options.h"

namespace heapspy {

// All that a watch has learned about one process. A report is made from this.
struct Observations {
  Observations(const WatchOptions& options, DebugFiles::Progress progress);

  void measure_residency();

  Target target;
  std::vector<std::string> command;
  DebugFiles debug_files;
  std::optional<HookSet> hooks;
  StackTable stacks;
  Ledger ledger;
  MemoryGauge memory;
  // For sites of mappings, as last measured.
  std::map<StackId, double> resident_shares;
  std::optional<std::uint32_t> inner_pid;
  std::vector<Pid> children;

  Seconds watched{};
  Seconds absent{};  // While heapspy itself was stopped or starved.
  ProbeStatistics statistics;
  std::optional<ProcessEnd> end;
  Leftovers leftovers;
};

}  // namespace heapspy
