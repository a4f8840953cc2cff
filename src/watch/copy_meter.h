#pragma once

#include <span>
#include <vector>

#include "attach/residency.h"
#include "base/range_set.h"
#include "ledger/observations.h"

namespace heapspy {

// Follows the pages that a process shares since a fork. A write gives it a copy of its own, which
// takes memory and leaves its resident size as it was.
class CopyMeter {
 public:
  explicit CopyMeter(Observations& observed) : observed_(observed) {}

  // It reads nothing more if no page is shared.
  void measure(Seconds now, std::span<const MappingUsage> usage);
  RangeSet copied_pages() const;

 private:
  using Page = Residency::AnonymousPage;

  // False if the process has gone.
  bool read_pages(std::span<const MappingUsage> usage);

  Observations& observed_;
  // These two are in order.
  std::vector<Page> shared_;
  std::vector<Address> copied_;
  std::uint64_t faults_ = 0;
  History history_;
};

}  // namespace heapspy
