#include "isa/effect.h"

namespace heapspy {

// An address does not say which of the two instruction sets its code is in.
std::optional<Effect> decode_effect(ByteView /*code*/, Address /*address*/) {
  return std::nullopt;
}

}  // namespace heapspy
