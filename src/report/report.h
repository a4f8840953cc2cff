#pragma once

// The result of a watch. Every renderer reads only this; docs/report.schema.json explains
// each field.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/holdings.h"
#include "base/inspection.h"
#include "base/notice.h"
#include "base/pool.h"
#include "base/runtime_kind.h"
#include "base/scan_result.h"
#include "base/verdict.h"
#include "report/balance.h"
#include "report/drop.h"
#include "report/peak.h"
#include "report/rare.h"

namespace heapspy {

enum class Breakpoints : std::uint8_t { jump, trap };
enum class WatchEnd : std::uint8_t { detached, exited, exec };
enum class Diagnosis : std::uint8_t { leak, growth, fragmentation, unexplained, steady, undecided };
enum class ProcessKind : std::uint8_t { watched, scanned };
enum class ProcessStart : std::uint8_t { exec, fork };
enum class Change : std::uint8_t { appeared, worse, same, better, fixed };
enum class ErrorKind : std::uint8_t { double_free, realloc_after_free };

// Whose code a frame is. The later the role, the more the frame says about a leak.
enum class FrameRole : std::uint8_t {
  system,     // The C library, and the like.
  standard,   // A language's standard library, where that is compiled into the program.
  allocator,  // It only gets memory.
  runtime,    // An interpreter, or what comes with it.
  library,
  launcher,  // The user's, but it only starts the program or its loop.
  user,
};

struct Report {
  // Seconds from the start, and bytes.
  using Curve = std::vector<std::array<double, 2>>;

  using Stack = FrameStack;

  struct Watch {
    double seconds = 0;
    Breakpoints breakpoints = Breakpoints::jump;
    bool exact = false;
    std::uint64_t samples = 0;
    std::uint64_t dropped_events = 0;
    double overhead = 0;
    double longest_pause_ms = 0;
    std::optional<bool> in_progress;
    std::optional<double> sampling_overhead;
    std::optional<std::uint64_t> seed;
    std::optional<std::uint64_t> sample_interval;
    std::optional<double> min_age_seconds;
    std::optional<double> smallest_leak_bytes_per_second;
    std::optional<std::uint64_t> smallest_leak_blocks;
    std::optional<double> held_seconds;  // Under `run`: for attaches, and for scans at exit.
    std::optional<double> overhead_floor;
    std::optional<double> counted_share;
  };

  struct Resident {
    std::optional<std::uint64_t> heap_bytes;
    std::optional<std::uint64_t> allocator_free_bytes;
    std::uint64_t anonymous_bytes = 0;
    std::uint64_t stack_bytes = 0;
    std::uint64_t file_bytes = 0;
    std::optional<std::uint64_t> shared_bytes;
  };

  struct Growth {
    double site_bytes = 0;
    std::optional<double> allocator_free_bytes;
    double mapping_bytes = 0;
    double file_bytes = 0;
    double stack_bytes = 0;
    double unexplained_bytes = 0;
    std::optional<double> shared_bytes;
    std::optional<double> copied_bytes;  // It is no part of the change in resident memory.
  };

  // Of pages that it shared since a fork.
  struct Copying {
    std::uint64_t still_shared_bytes = 0;
    std::optional<double> bytes_per_second;  // Unless it has stopped.
    std::optional<CopiedContents> contents;
  };

  struct Memory {
    std::uint64_t resident_bytes_start = 0;
    std::uint64_t resident_bytes_end = 0;
    double growth_bytes_per_second = 0;
    Curve history;
    std::optional<Resident> resident;
    std::optional<Growth> growth;
    std::optional<std::uint64_t> limit_bytes;
    std::optional<double> seconds_to_limit;
    std::optional<std::uint64_t> earlier_peak_bytes;
    std::optional<std::uint64_t> proportional_bytes;
    std::optional<Copying> copying;  // If that comes to enough to speak of.
  };

  struct LostGroup {
    std::uint64_t size = 0;
    std::optional<std::string> type;
    std::uint64_t blocks = 0;
    std::uint64_t indirect_blocks = 0;
    std::optional<std::string> contents;  // In hexadecimal.
  };

  struct Module {
    std::string path;
    std::string build_id;
  };

  struct Scan {
    std::uint64_t lost_bytes = 0;
    std::uint64_t lost_blocks = 0;
    std::uint64_t in_use_bytes = 0;
    std::uint64_t allocator_free_bytes = 0;
    std::optional<bool> whole_heap;
    std::optional<std::uint64_t> indirectly_lost_bytes;
    std::optional<std::uint64_t> in_use_blocks;
    std::optional<std::vector<LostGroup>> lost_groups;
    std::optional<bool> stopped;
    std::optional<std::uint64_t> unchecked_bytes;
    std::optional<std::uint64_t> unchecked_blocks;
    std::optional<std::uint64_t> typed_bytes;
    std::optional<std::vector<TypeCount>> types;
    std::optional<std::vector<UntypedCount>> untyped;
    std::optional<std::vector<Holder>> holders;
    std::optional<std::vector<HolderBranch>> holder_tree;
    std::optional<std::vector<OpaqueField>> opaque_fields;
    std::optional<std::vector<LostCycle>> lost_cycles;
    std::optional<Module> untyped_module;
    std::optional<std::vector<TypeCount>> labels;
    std::optional<InspectedType> inspected_type;
    std::optional<InspectedBlock> inspected_block;
    std::optional<std::uint64_t> proportional_bytes;
    std::optional<std::uint64_t> proportional_lost_bytes;
  };

  struct FunctionCalls {
    std::string function;
    std::uint64_t allocated = 0;
    std::uint64_t freed = 0;
  };

  struct SizeRow {
    std::uint64_t size = 0;
    std::optional<std::uint64_t> largest_size;  // If the row is for a range.
    std::uint64_t allocated = 0;
    std::uint64_t freed = 0;
    std::uint64_t live_bytes = 0;
    std::vector<FunctionCalls> functions;
  };

  struct Failures {
    std::uint64_t size = 0;
    std::optional<std::uint64_t> largest_size;
    std::string function;
    std::uint64_t calls = 0;
  };

  struct Stats {
    bool estimated = false;
    std::uint64_t allocated_bytes = 0;
    std::uint64_t zeroed_bytes = 0;
    std::uint64_t freed_bytes = 0;
    std::uint64_t live_bytes = 0;
    std::uint64_t failed_allocations = 0;
    std::vector<SizeRow> sizes;
    std::vector<Failures> failures;
  };

  struct Death {
    int signal = 0;
    std::string name;
    bool in_stub = false;
    std::optional<bool> oom_killed;
  };

  struct Core {
    std::string file;
    bool complete = false;
  };

  // The heap of a runtime that heapspy cannot see into.
  struct RuntimeHeap {
    std::uint64_t bytes = 0;                        // What it grew by or, in a scan, holds.
    std::optional<double> growth_bytes_per_second;  // If it keeps growing.
    bool certain = false;
  };

  struct Process {
    int pid = 0;
    ProcessKind kind = ProcessKind::watched;
    std::vector<std::string> command;
    std::string allocator;
    WatchEnd end = WatchEnd::detached;
    Diagnosis diagnosis = Diagnosis::undecided;
    std::optional<double> seconds;
    std::optional<Death> death;
    std::optional<bool> restored;
    std::optional<double> wait_seconds;
    std::optional<Memory> memory;
    std::optional<Peak> peak;
    std::optional<Scan> scan;
    std::optional<Stats> stats;
    std::optional<ProcessStart> start;  // If it was watched from there.
    std::optional<std::uint64_t> children;
    std::optional<Core> core;
    std::optional<RuntimeKind> runtime;
    std::optional<std::string> runtime_module;
    std::optional<RuntimeHeap> runtime_heap;
    std::optional<std::string> instance;  // Equal only for one process, which a pid is not.
    Balance balance;

    // It was watched from its start to its end, so totals say more than rates.
    bool is_finished() const { return start && end == WatchEnd::exited; }
  };

  struct Frame {
    std::optional<std::string> function;
    std::optional<std::string> symbol;
    std::optional<std::string> file;
    std::optional<int> line;
    std::optional<bool> inlined;
    std::optional<std::string> language;  // Only for a script.
    std::optional<bool> approximate;
    std::optional<std::string> module;
    std::uint64_t offset = 0;
    std::optional<std::string> source;    // The text of the line, where a finding blames it.
    std::optional<std::string> build_id;  // Only where a debug file could add to the frame.
    FrameRole role = FrameRole::user;
  };

  // In a comparison: what the older report said.
  struct Before {
    Verdict verdict = Verdict::undecided;
    std::uint64_t live_bytes = 0;
    double growth_bytes_per_second = 0;
    std::optional<double> resident_growth_bytes_per_second;
  };

  struct FreedAt {
    std::uint64_t blocks = 0;
    double mean_lifetime_seconds = 0;
    Stack stack;
  };

  // The way from a root to a site's blocks.
  struct HolderPath {
    struct Step {
      std::optional<std::string> type;
      std::uint64_t size = 0;
      std::uint64_t chain = 1;
    };
    RootKind root = RootKind::other;
    std::optional<std::string> variable;
    std::optional<int> thread;
    std::optional<std::uint64_t> address;
    std::vector<Step> steps;
  };

  struct Site {
    int pid = 0;
    // An index. Release 0.1 saved none, and a healthy site of several processes has none.
    std::optional<std::uint32_t> process;
    Verdict verdict = Verdict::undecided;
    bool suppressed = false;
    std::uint64_t live_bytes = 0;
    std::uint64_t live_bytes_low = 0;
    std::uint64_t live_bytes_high = 0;
    std::uint64_t live_blocks = 0;
    std::uint64_t allocated_bytes = 0;
    std::uint64_t allocated_blocks = 0;
    double growth_bytes_per_second = 0;
    std::optional<double> resident_growth_bytes_per_second;
    std::optional<std::uint64_t> resident_bytes;  // Only for mappings.
    std::optional<std::uint64_t> touched_bytes;   // The same, for large blocks.
    std::optional<bool> filling;                  // What grows is that, rather than live_bytes.
    std::optional<bool> counted;                  // Its figures are from the scan.
    std::optional<std::uint64_t>
        older_address;  // It is no site, but memory from before the attach.
    std::optional<std::uint64_t> tends_to_bytes;
    std::optional<bool> garbage_collected;
    std::optional<bool> runtime_heap;  // It is part of that.
    std::optional<std::uint64_t> samples;
    std::optional<std::uint64_t> suspect_bytes;
    std::optional<std::uint64_t> unknown_bytes;
    std::optional<double> oldest_age_seconds;
    std::optional<double> mean_age_seconds;
    std::optional<Curve> history;
    std::optional<std::uint64_t> lost_bytes;
    std::optional<std::uint64_t> lost_blocks;
    std::optional<std::uint64_t> indirectly_lost_bytes;
    std::optional<std::uint64_t> older_lost_bytes;
    std::optional<std::uint64_t> older_lost_blocks;
    std::optional<std::uint64_t> pinned_bytes;
    std::optional<std::uint64_t> peak_bytes;  // Resident, at its process's peak.
    std::optional<std::uint64_t> peak_error_bytes;
    std::optional<std::string> peak_holder;
    std::optional<std::uint32_t> structure;  // The same for sites whose blocks are lost together.
    Rare<HolderPath> holder_path;
    std::optional<std::vector<std::string>> held_by;  // The same in words, only for showing.
    std::optional<std::string> holder;
    // These two are set if types lead to the holder.
    std::optional<std::string> holder_type;
    std::optional<std::uint32_t> holder_depth;
    // Its blocks are a pool's chunks, and this many calls past the allocator are the pool's own.
    std::optional<std::uint32_t> pool_calls;
    Rare<Pool> pool;
    std::optional<bool> held_by_python;
    std::optional<bool> recycled;     // Its blocks may have passed to other lines by a free list.
    std::optional<bool> uncollected;  // They are in cycles that Python's collector would free.
    std::optional<std::vector<std::string>> cycle;
    std::optional<Reason> reason;
    std::optional<std::string> type;   // Of most of its blocks.
    std::optional<bool> runtimes_own;  // A runtime made them itself, and not for an extension.
    std::optional<std::size_t> blamed_frame;
    std::optional<std::vector<std::uint32_t>> leaks_in;  // Processes, if it adds several up.
    std::optional<std::vector<double>> leak_rates;       // Its resident growth in each of those.
    std::optional<Before> before;
    std::optional<std::vector<FreedAt>> freed_at;
    Rare<Drop> dropped;
    Rare<DropAttempt> drop_search;
    bool stack_complete = false;
    Stack stack;

    // Address space that is never touched costs no memory.
    std::uint64_t resident() const {
      return resident_bytes.value_or(touched_bytes.value_or(live_bytes));
    }
    double resident_share() const {
      return live_bytes > 0 ? static_cast<double>(resident()) / static_cast<double>(live_bytes) : 1;
    }
    double resident_growth() const {
      return resident_growth_bytes_per_second.value_or(growth_bytes_per_second * resident_share());
    }
    // How much of its growth is in one of the processes that it is a site of.
    double share_in(std::uint32_t index) const;
  };

  struct Finding {
    Verdict verdict = Verdict::growing;
    std::optional<std::string> function;
    std::optional<std::string> file;
    std::optional<int> line;
    std::vector<std::size_t> sites;
    std::optional<std::uint64_t> processes;
    std::uint64_t live_bytes = 0;
    double growth_bytes_per_second = 0;
    std::optional<double> resident_growth_bytes_per_second;
    std::optional<std::string> library_call;
    std::optional<std::string> holder;
    std::optional<std::vector<std::string>> cycle;
    std::optional<Reason> reason;
    std::optional<std::string> type;
    std::optional<Drop> dropped;
    std::optional<Change> change;
    std::optional<Before> before;

    double resident_growth() const {
      return resident_growth_bytes_per_second.value_or(growth_bytes_per_second);
    }
  };

  struct Error {
    ErrorKind kind = ErrorKind::double_free;
    int pid = 0;
    std::uint64_t times = 0;
    Stack allocated_at;
    Stack freed_at;
    Stack stack;
  };

  struct ReferenceEvent {
    std::int64_t change = 0;
    std::int64_t count = 0;
    Stack stack;
  };

  struct Reference {
    std::uint64_t object = 0;
    int pid = 0;
    std::uint64_t balance = 0;
    std::optional<std::string> type;
    std::optional<bool> older_than_attach;
    std::uint64_t group = 0;
    std::optional<std::uint64_t> omitted_events;
    std::optional<std::uint64_t> omitted_after;
    std::vector<ReferenceEvent> events;
  };

  // Objects of one type whose put is missing for the same get.
  struct ReferenceGroup {
    std::uint64_t objects = 0;
    std::uint64_t older_objects = 0;
    std::uint64_t missing_puts = 0;
    bool estimated = false;
    std::optional<std::string> type;
    std::uint64_t blamed_frame = 0;
    Stack stack;
  };

  struct Suppression {
    std::string rule;
    std::string file;
    std::uint64_t line = 0;
    std::uint64_t sites = 0;
    std::uint64_t leaking_sites = 0;
    std::uint64_t live_bytes = 0;
  };

  // Of a holder or a type, between two scans.
  struct SizeChange {
    std::string name;
    std::uint64_t bytes_before = 0;
    std::uint64_t bytes = 0;
    std::uint64_t blocks_before = 0;
    std::uint64_t blocks = 0;

    double growth() const { return static_cast<double>(bytes) - static_cast<double>(bytes_before); }
  };

  struct PeakChange {
    std::uint64_t resident_bytes_before = 0;
    std::uint64_t resident_bytes = 0;
    Change change = Change::same;
    bool notable = false;
    std::vector<SizeChange> parts;
  };

  struct Comparison {
    std::uint64_t live_bytes_before = 0;
    bool by_bytes = false;  // Rather than by rates.
    std::vector<Finding> fixed;
    std::optional<std::vector<Finding>> unknown;
    std::optional<bool> comparable;  // The newer report has evidence on the older one's program.
    // Where lost blocks have no sites, as in a scan.
    std::optional<std::uint64_t> lost_bytes_before;
    std::optional<std::uint64_t> lost_bytes;
    std::optional<Change> lost_change;
    std::optional<bool> lost_in_doubt;  // What the scans left unchecked could hide a rise.
    std::optional<std::vector<SizeChange>> holders;
    std::optional<std::vector<SizeChange>> types;
    std::optional<PeakChange> peak;
  };

  Watch watch;
  std::vector<Process> processes;
  std::vector<Finding> findings;
  std::vector<Site> sites;
  std::vector<Frame> frames;
  std::vector<Notice> notices;  // Only warnings. `all_notices` adds the rest.
  std::optional<std::vector<Module>> modules;
  std::optional<std::vector<Suppression>> suppressions;
  std::optional<Comparison> comparison;
  std::optional<std::vector<Error>> errors;
  std::optional<std::vector<ReferenceGroup>> reference_groups;
  std::optional<std::vector<Reference>> references;
  // It was saved by release 0.1, so kinds and holder paths are inferred. They are not written back.
  bool is_migrated = false;

  bool is_only_a_scan() const {
    return std::ranges::count(processes, ProcessKind::watched, &Process::kind) == 0 &&
           sites.empty();
  }
  bool has_added_up_sites() const {
    return std::ranges::any_of(sites, [](const Site& site) { return site.leaks_in.has_value(); });
  }
  // Of `run`, to the end of its program. That may have left others running.
  bool is_finished_run() const;
  // `process` is one of `processes`.
  bool is_site_of(const Process& process, const Site& site) const {
    const auto index = static_cast<std::uint32_t>(&process - processes.data());
    return (site.process ? site.process == index : site.pid == process.pid) ||
           (site.leaks_in && std::ranges::binary_search(*site.leaks_in, index));
  }
};

}  // namespace heapspy
