#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "report/report.h"

namespace heapspy {

// What makes a report fail.
struct Gate {
  enum class FailOn : std::uint8_t { lost, growing };

  FailOn fail_on = FailOn::growing;
  std::uint64_t min_rate = 0;  // In bytes a second.
  std::uint64_t min_bytes = 0;
};

// True if it has an unsuppressed leak or, as a comparison, one that is new or worse.
bool fails(const Gate& gate, const Report& report);
// What the gate was to check and could not, in words. Empty if it can pass in good faith.
std::optional<std::string> find_unchecked(const Gate& gate, const Report& report);

}  // namespace heapspy
