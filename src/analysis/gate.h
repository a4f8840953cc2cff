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

// In these three, the finding or the process is one of the report's.
// True if it is an unsuppressed leak or, in a comparison, one that is new or worse.
bool fails(const Gate& gate, const Report& report, const Report::Finding& finding);
// True if the process fails by lost blocks that no failing finding accounts for.
bool fails_without_sites(const Gate& gate, const Report& report, const Report::Process& process);
// What the gate was to check in this process and could not, in words.
std::optional<std::string> find_unchecked(const Gate& gate, const Report& report,
                                          const Report::Process& process);

// What the gate was to check and could not, in words. Empty if it can pass in good faith.
// It also covers what belongs to none of the report's processes, such as one that was not watched.
std::optional<std::string> find_unchecked(const Gate& gate, const Report& report);

}  // namespace heapspy
