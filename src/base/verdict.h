#pragma once

#include <cstdint>

namespace heapspy {

enum class Verdict : std::uint8_t {
  lost,       // Nothing can reach most of its surviving bytes.
  growing,    // Its live bytes keep rising.
  undecided,  // There is too little evidence.
  steady,     // It holds memory, and has levelled off.
  transient,  // Its blocks are freed again.
};

constexpr bool is_leak(Verdict verdict) {
  return verdict == Verdict::lost || verdict == Verdict::growing;
}

}  // namespace heapspy
