#pragma once

// All that the verdicts on one process rest on. It is plain data, so a test can save and replay it.
//
//   Observations -> Evidence -> Suspects -> Judgements -> Findings, Balance -> Report
//                 gathering   suspects,     verdict       blame, findings,
//                             counts                      balance

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ledger/history.h"
#include "ledger/tally.h"
#include "report/report.h"

namespace heapspy {

enum class OwnerKind : std::uint8_t {
  line,          // None is known, so the line that allocates answers for the blocks.
  holder,        // A variable or a field that leads to them.
  lost,          // Nothing does.
  garbage,       // They are in cycles that await Python's collector.
  interpreter,   // Python keeps them on a free list or in a cache, and both are bounded.
  runtime_heap,  // They are the heap of a runtime that heapspy cannot see into.
};

struct Evidence {
  // Usable bytes, by size_class_of.
  using ByClass = std::map<std::size_t, double>;

  struct Owner {
    OwnerKind kind = OwnerKind::line;
    std::optional<HolderGrowth> growth;  // Between the two counts.
  };

  // Of a site whose blocks a script's collector frees. Until that has run, garbage looks like
  // growth, so only the blocks that have survived a collection count.
  struct Survivors {
    Series by_birth;  // Their bytes, of those that had been made by each moment.
    std::uint64_t samples = 0;
    Seconds oldest_birth{};
    Seconds horizon{};  // Later blocks have not met a collection yet.
    std::uint64_t collections = 0;
    bool are_collections_enough = false;
    bool hides_garbage = true;  // False if the collector runs so often that floors will do.
  };

  // Sizes are as requested, unless they are by class.
  struct Site {
    std::uint32_t owner = 0;
    // For lost blocks that hang from other lost blocks: the site that made those, or their size.
    std::optional<std::uint32_t> head;
    std::uint64_t head_size = 0;

    Tally live;
    Tally allocated;
    double lost_bytes = 0;
    double suspect_bytes = 0;  // In live blocks that are old enough for --min-age.
    double unknown_bytes = 0;
    Seconds first_seen{};
    Seconds oldest_birth{};

    Series kept;     // The floor of its live bytes. Without points if that was always 0.
    Series touched;  // The resident pages of a few large blocks, if it has such.
    std::optional<Survivors> survivors;

    bool is_in_heap = false;  // The counts of the heap include its blocks.
    ByClass live_by_class;
    std::size_t first_class = 0;  // Of all that it has made.
    std::size_t last_class = 0;
    double usable_per_byte = 1;
    double resident_per_byte = 1;
    double rate_before_exit = 0;  // By a count, before its blocks were freed at exit. Or 0.

    // It is no stack, but stands for a holder that has grown, in case that has no samples.
    bool is_placeholder = false;
  };

  // The heap at the attach and at the latest scan. A first count adds the holders and what is lost.
  struct Counts {
    Seconds last_at{};
    std::optional<Seconds> first_at;
    ByClass at_attach;
    ByClass last;
    std::optional<ByClass> lost_first;
    ByClass lost_last;
  };

  Report report;            // Of one process, without verdicts. Its sites are parallel to `sites`.
  std::vector<Site> sites;  // The ledger's come first, in its order.
  std::vector<Owner> owners;
  std::optional<Counts> counts;
  std::optional<Report::Resident> resident_before;
  std::optional<std::uint64_t> room;  // Below the limit of its control group.
  Seconds now{};
  Seconds min_age{};
  Series anonymous;  // The process's private memory, above its lowest.
  // The most that it has grown by. Empty if it was watched from its start, when every process
  // grows.
  std::optional<double> process_growth;
  // A site may grow by less than this without the size of the process showing it.
  double process_resolution = 0;
  // An interpreter's own caches can grow by this much, so up to there only samples count.
  double interpreter_bytes = 0;
};

}  // namespace heapspy
