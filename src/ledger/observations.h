#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/drop_evidence.h"
#include "base/holdings.h"
#include "base/notice.h"
#include "base/pool.h"
#include "base/runtime_kind.h"
#include "base/scan_result.h"
#include "base/script_frames.h"
#include "base/stack_tree.h"
#include "ledger/filling.h"
#include "ledger/ledger.h"
#include "ledger/lifetimes.h"
#include "ledger/memory_gauge.h"
#include "ledger/reference_log.h"

namespace heapspy {

// What was watched, and how. It never changes.
struct WatchConfig {
  Pid pid{};
  std::vector<std::string> command;
  bool uses_traps = false;
  std::optional<std::uint64_t> interval;  // As in SamplingPolicy.
  std::uint64_t seed = 0;
  Seconds min_age{};
  bool is_from_start = false;
  bool follows_children = false;
  bool has_own_pool = false;
  bool wants_free_stacks = false;
  bool wants_stats = false;
  bool counts_references = false;
  std::uint32_t page_bytes = 4096;
  std::uint32_t word_bytes = 8;
  bool is_followed = false;  // Its execs and children are seen as they happen.
  bool is_forked = false;    // It is watched from its fork, and has a copy of its parent's heap.
  std::string directory;     // Its working directory at the attach.
  std::uint32_t started_at = 0;      // Unix time.
  std::string instance;              // See read_instance.
  std::uint64_t attached_at_ms = 0;  // Unix time.
};

struct KnownModule {
  std::string path;
  std::string build_id;
  std::uint64_t bias = 0;
  bool is_loaded = false;
  std::vector<AddressRange> segments;  // In the target. None if its file could not be read.
  std::optional<RuntimeKind> runtime;
};

struct HookedFunction {
  std::string name;
  ModuleId module = ModuleId::none;
  std::uint64_t offset = 0;
};

// The pages that it shared with other processes since a fork, and has written to during the watch.
struct PageCopies {
  std::uint64_t bytes = 0;
  std::uint64_t still_shared = 0;
  History::State history;  // Of `bytes`.
};

// How the watch stands.
struct WatchStatus {
  Seconds watched{};
  bool is_attached = false;
  std::optional<ProcessEnd> end;
  std::string allocator;

  ProbeStatistics statistics;
  Seconds processor_time{};  // That the target's threads have run meanwhile.
  Seconds longest_pause{};
  Seconds held{};    // Under `run`: for the attach, and for scans at exit.
  Seconds absent{};  // While heapspy itself was stopped or starved.
  bool has_shortened_stacks = false;

  std::optional<ResidentSplit> split_before;
  std::optional<ResidentSplit> split;
  std::optional<MemoryLimit> limit;
  // For sites of mappings and of large blocks, as last measured.
  std::map<StackId, double> resident_shares;
  std::map<StackId, double> fullest_shares;  // The same, as measured when each site had the most.
  std::optional<Death> death;                // During the watch, or just after it.
  std::vector<Filling> fillings;
  PageCopies copies;
};

// A scan early in the watch, against which later ones measure growth. The holders' sizes are not
// here: each later scan says how they have changed.
struct FirstCount {
  Seconds walked_at{};
  BytesByClass lost_by_class;
};

// Who held a site's blocks in the scan at which it had the most.
struct FullestHolder {
  std::string path;
  double bytes = 0;
  Seconds scanned_at{};
};

// What changes only now and then.
struct WatchNotes {
  std::vector<Notice> notices;  // Blind spots, and what the detach has left.
  // Where older recordings have their words. Reading one moves them to `notices`.
  std::vector<std::string> blind_spots;
  std::vector<std::string> leftovers;
  std::vector<Pid> children;  // That were not watched.
  std::vector<std::string> child_programs;
  std::map<Address, std::string> type_names;

  std::optional<HeapCensus> heap_before;
  std::optional<FirstCount> first_count;
  std::optional<ScanResult> scan;
  Holdings holdings;  // Of that scan.
  Seconds scanned_at{};
  std::map<std::uint32_t, FullestHolder> fullest_holders;  // By site.
  std::optional<Seconds> scanned_for_peak_at;  // When that scan started. It may have given nothing.
  std::optional<std::string> scan_obstacle;    // Why the latest attempt gave nothing.
  ScanObstacle scan_obstacle_kind = ScanObstacle::other;

  std::map<StackId, Pool> pools;
  std::vector<DropEvidence> drops;
  std::string exit_obstacle;   // Why hardware breakpoints could not be used.
  std::string count_obstacle;  // Why nothing has the field that --refcount names.
};

// All that a watch has learned about one process, first-hand or from a recording. A report is made
// from this.
struct Observations : EventSink, WatchStatus, WatchNotes {
  explicit Observations(WatchConfig its_config);
  Observations(const Observations&) = delete;
  Observations& operator=(const Observations&) = delete;
  ~Observations() override = default;

  void accept(Seconds time, const Event& event) override;

  // Null if there is no such module.
  const KnownModule* module(ModuleId id) const {
    return raw(id) - 1 < modules.size() ? &modules[raw(id) - 1] : nullptr;
  }
  std::uint64_t missed_events() const { return statistics.dropped_events + events_in_gaps; }

  const WatchConfig config;
  bool is_only_scanned = false;
  std::vector<KnownModule> modules;
  std::vector<HookedFunction> functions;  // By FunctionId.
  StackTree stacks;
  ScriptFrames script_frames;

  std::uint64_t event_count = 0;
  Ledger ledger;
  Lifetimes lifetimes;
  std::optional<ReferenceLog> references;
  MemoryGauge memory;

  // What a recording lacks.
  std::uint64_t events_in_gaps = 0;
  std::vector<Notice> recording_notices;
};

}  // namespace heapspy
