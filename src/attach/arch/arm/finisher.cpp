// heapspy has no assembler for 32-bit ARM, so there a pause waits for a transfer to end.

#include "attach/finisher.h"

namespace heapspy {

const std::uint64_t Finisher::call_end = 0;

std::optional<Bytes> Finisher::code(Address /*place*/, Address /*pc*/) {
  return std::nullopt;
}

}  // namespace heapspy
