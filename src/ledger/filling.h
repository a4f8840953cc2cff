#pragma once

#include <optional>

#include "base/address.h"
#include "base/ids.h"
#include "ledger/history.h"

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

}  // namespace heapspy
