#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attach/memory_limit.h"
#include "ledger/ledger.h"
#include "ledger/lifetimes.h"
#include "ledger/reference_log.h"
#include "probe/probe.h"
#include "scan/scan_result.h"
#include "watch/accounting.h"
#include "watch/memory_gauge.h"
#include "watch/options.h"

namespace heapspy {

// All that a watch has learned about one process. A report is made from this.
struct Observations final : EventSink {
  Observations(const WatchOptions& options, DebugFiles::Progress progress);

  void accept(Seconds time, const Event& event) override;
  void measure_residency();
  // Renews `split` and `limit`, unless the process has gone.
  std::vector<MappingUsage> measure_memory();
  bool uses_glibc() const { return allocator == "glibc"; }

  Target target;
  std::vector<std::string> command;
  DebugFiles debug_files;
  std::optional<HookSet> hooks;
  StackTable stacks;
  Ledger ledger;
  std::optional<Lifetimes> lifetimes;
  std::optional<ReferenceLog> references;
  std::string allocator;
  MemoryGauge memory;
  std::optional<ResidentSplit> split_before;
  std::optional<ResidentSplit> split;
  std::optional<MemoryLimit> limit;
  std::optional<HeapCensus> heap_before;
  std::optional<ScanResult> scan;
  Seconds scanned_at{};
  std::optional<std::string> scan_obstacle;  // Why the latest attempt gave nothing.
  // For sites of mappings, as last measured.
  std::map<StackId, double> resident_shares;
  std::optional<std::uint32_t> inner_pid;
  std::vector<Pid> children;

  // By module and offset, from an earlier report.
  std::map<std::pair<std::string, std::uint64_t>, std::vector<Report::Frame>> known_frames;

  Seconds watched{};
  bool is_attached = false;
  bool is_only_scanned = false;
  Seconds absent{};  // While heapspy itself was stopped or starved.
  ProbeStatistics statistics;
  std::optional<ProcessEnd> end;
  Leftovers leftovers;
};

}  // namespace heapspy
