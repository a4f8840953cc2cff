#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/process_figures.h"
#include "ledger/outline.h"

namespace heapspy {

// What each site had live when the process was at its largest, in constant time for each event.
//
// Neither measure finds that moment alone. Blocks may never be touched, and the process's size is
// only read every few milliseconds, and stays high after the blocks have been freed. So:
//  1. Between two readings of the size, the moment with the most bytes in blocks is the candidate.
//  2. At a reading, it becomes the peak if the process is clearly larger than at the peak so far;
//     or if it is about as large as it has ever been, and size and blocks together are no less.
class PeakLog {
 public:
  // An estimate from samples.
  struct Amount {
    double bytes = 0;
    double variance = 0;

    void replace_part(Amount before, Amount after) {
      bytes += after.bytes - before.bytes;
      variance += after.variance - before.variance;
    }
    bool operator==(const Amount&) const = default;
  };

  struct Peak {
    std::uint64_t resident = 0;
    std::uint64_t own = 0;  // See MemoryUsage. These two are the highest that was read.
    // The moment that `sites` are of, with the size then, and what its blocks surely came to.
    Seconds time{};
    std::uint64_t own_then = 0;
    double blocks_then = 0;
    std::vector<Amount> sites;  // As in the ledger. Those that came later may be missing.
    Outline outline;            // Of its own memory, throughout the watch.
  };

  enum class Kind : std::uint8_t { blocks, large_blocks, mappings };
  // Pages of a block of this size may stay untouched.
  static constexpr std::uint64_t large = 128 << 10;

  void set_live(std::uint32_t site, Kind kind, Amount live);
  // After blocks have been added, once the ledger is whole again.
  void consider(Seconds time);
  void read(Seconds time, const MemoryUsage& usage);

  // Those of the kind `blocks`, which take memory as soon as they are made.
  Amount small_blocks() const { return small_blocks_; }
  // With the events since the last reading. Empty before the first.
  std::optional<Peak> peak() const;

  // For a copy elsewhere, whose blocks have been restored.
  const Peak& settled() const { return peak_; }
  void restore(Peak peak, const MemoryUsage& first, const MemoryUsage& last);

 private:
  struct Site {
    Amount live;
    Amount counted;  // In `blocks_`.
    Kind kind = Kind::blocks;
    // What it had at the candidate with this number. At any later one, it had `live`.
    Amount at_candidate;
    std::uint64_t candidate = 0;
    bool is_listed = false;
  };
  struct Candidate {
    std::uint64_t number = 1;
    Seconds time{};
    double blocks = 0;
    double most_live = 0;  // Since the last reading, with mappings.
  };

  double sure_blocks() const;
  void list(std::uint32_t site);
  void take_candidate(std::uint64_t own);

  std::vector<Site> sites_;
  std::vector<std::uint32_t> changed_;  // Only these may differ from what they had at the peak.
  Amount blocks_;
  Amount small_blocks_;
  double all_live_ = 0;
  Candidate candidate_;
  std::optional<MemoryUsage> first_;
  MemoryUsage last_;
  Peak peak_;
};

}  // namespace heapspy
