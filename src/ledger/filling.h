#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ledger/ledger.h"
#include "ledger/trend.h"

namespace heapspy {

// A large block takes memory as its pages are touched, and not when it is allocated. This is how
// many bytes were touched, over time: of a site that has such blocks, or of a range that was
// untouched at the attach.
struct Filling {
  static constexpr std::size_t most = 16;  // That a watch passes on.

  std::optional<StackId> stack;
  AddressRange range;  // Without a stack.
  History::State touched;
};

struct FillingGrowth {
  struct Older {
    AddressRange range;
    Series touched;
    Growth growth;
  };

  std::map<std::uint32_t, Growth> by_site;
  std::vector<Older> older;
};

// An older range that stops filling just as a site starts is that site's earlier block, as when a
// vector doubles or a pool takes its next chunk. The two are judged as one.
FillingGrowth find_filling_growth(std::span<const Filling> fillings, const Ledger& ledger,
                                  Seconds now);

}  // namespace heapspy
