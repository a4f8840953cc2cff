#pragma once

#include <map>
#include <set>
#include <vector>

#include "attach/residency.h"
#include "ledger/observations.h"

namespace heapspy {

// Follows how much of each mapping and large block is resident, and keeps that in the observations.
class PageMeter {
 public:
  explicit PageMeter(Observations& observed) : observed_(observed) {}

  // Before the attach. A block that is being filled has a run of untouched pages ahead of it,
  // whichever allocator made it.
  void find_untouched_ranges();
  // It has to see each sample.
  void note(const Allocated& sample);
  void measure(Seconds now);

 private:
  // The lower of two readings is recorded, so that one made while a block is copied does not count.
  struct Gauge {
    History history;
    double reading = 0;
    double lowest = 0;  // Of what has been recorded, apart from 0.
    double highest = 0;

    void read(Seconds now, double bytes);
  };
  struct Untouched {
    AddressRange range;
    Gauge gauge;
  };
  struct Fullest {
    double live = 0;
    double resident = 0;
  };

  void measure_sites(const Residency& residency, Seconds now);
  void publish();

  Observations& observed_;
  std::vector<Untouched> untouched_;
  std::set<Address> large_blocks_;
  std::map<StackId, Gauge> sites_;
  std::map<StackId, Fullest> fullest_;
};

}  // namespace heapspy
