#pragma once

#include <array>
#include <map>
#include <optional>

#include <cstdint>
#include "ledger/ledger.h"
#include "ledger/trend.h"

namespace heapspy {

// Judges the sites that a garbage collector frees for. Until it has run, garbage looks like growth,
// so only the blocks that have survived a collection count.
class CollectorSurvivors {
 public:
  CollectorSurvivors(const Ledger& ledger, Seconds now, Seconds min_age);

  // False for a site whose live bytes mean what they say: it has no collector, or so many that it
  // is they that pile up, or one that runs all the time.
  bool hides_garbage(const Ledger::Site& site) const;
  // False if its collector has not run over enough of the watch to tell.
  bool can_judge(const Ledger::Site& site) const;
  // Set if blocks from all through the site's life have survived.
  std::optional<Growth> growth_of(std::uint32_t site) const;

 private:
  static constexpr std::size_t periods = 48;

  Ledger::Collections collections_of(const Ledger::Site& site) const;

  const Ledger& ledger_;
  Seconds now_;
  Seconds min_age_;
  std::map<std::uint32_t, std::array<Tally, periods>> by_birth_;
};

}  // namespace heapspy
