#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "ledger/ledger.h"
#include "ledger/trend.h"

namespace heapspy {

// Judges the sites that a garbage collector frees for. Until it has run, garbage looks like growth,
// so only the blocks that have survived a collection count.
class CollectorSurvivors {
 public:
  struct Evidence {
    Seconds now{};
    Seconds min_age{};
    // For each site, the first that allocates on the same line of a script. Recursion and
    // coroutines spread one line's few samples over many stacks, so those are judged together.
    std::span<const std::uint32_t> first_of_line;
    double process_growth = 0;
  };

  CollectorSurvivors(const Ledger& ledger, const Evidence& evidence);

  // False for a site whose live bytes mean what they say: it has no collector, or so many that it
  // is they that pile up, or one that runs all the time.
  bool hides_garbage(const Ledger::Site& site) const;
  // False if its collector has not run often enough, or over enough of the watch, to tell.
  bool can_judge(const Ledger::Site& site) const;
  // Set if it has survivors, and blocks from all through its line's life have survived.
  std::optional<Growth> growth_of(std::uint32_t site) const;
  // How many times over a site's growth has to show in the size of the process.
  double growth_factor(const Ledger::Site& site) const;
  std::uint32_t line_of(std::uint32_t site) const;

 private:
  struct Line {
    Seconds first_seen = Seconds::max();
    Seconds span{};                 // From then to the horizon.
    std::array<Tally, 4> quarters;  // The survivors, by birth.
    Seconds oldest_survivor = Seconds::max();
    std::uint64_t collections = 0;
    double allocated_bytes = 0;
    std::uint64_t samples = 0;
    std::uint64_t live_samples = 0;
  };

  Ledger::Collections collections_of(const Ledger::Site& site) const;
  bool are_enough(std::uint64_t collections) const;
  bool drops_its_oldest(const Line& line, double surviving_bytes) const;
  bool leaks(const Line& line) const;

  const Ledger& ledger_;
  Evidence evidence_;
  std::map<std::uint32_t, Line> lines_;
  std::map<std::uint32_t, double> surviving_bytes_;  // By site.
  double all_surviving_bytes_ = 0;
  double live_bytes_ = 0;  // Of all the sites that have a collector.
};

}  // namespace heapspy
