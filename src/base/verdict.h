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

// The rows of the table of verdicts in docs/verdicts.md.
enum class Reason : std::uint8_t {
  runtime_heap,
  interpreter,
  lost,
  grown,
  rising,
  levelling_off,
  level,
  transient,
  replacing,
  awaiting_collection,
  too_little_evidence,
};

constexpr bool is_leak(Verdict verdict) {
  return verdict == Verdict::lost || verdict == Verdict::growing;
}

}  // namespace heapspy
