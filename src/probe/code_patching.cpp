#include "probe/code_patching.h"

#include <algorithm>

namespace heapspy {

std::optional<Address> DisplacedCode::original_of(Address copy) const {
  const auto found = std::ranges::find(equivalents, copy, &Equivalent::copy);
  return found != equivalents.end() ? std::optional(found->original) : std::nullopt;
}

std::optional<Address> DisplacedCode::copy_of(Address address) const {
  const auto found = std::ranges::find(equivalents, address, &Equivalent::original);
  return found != equivalents.end() ? std::optional(found->copy) : std::nullopt;
}

}  // namespace heapspy
