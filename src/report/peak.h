#pragma once

// A process at its largest. docs/report.schema.json explains each field.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace heapspy {

// One line's blocks.
struct PeakPart {
  std::optional<std::string> function;
  std::optional<std::string> file;
  std::optional<int> line;
  std::optional<std::string> module;  // These two are for code without a name.
  std::optional<std::uint64_t> offset;
  std::uint64_t live_bytes = 0;
  std::optional<std::uint64_t> error_bytes;
  std::optional<std::string> holder;
};

struct Peak {
  // The rows of the table in docs/peaks.md.
  enum class Shape : std::uint8_t { slight, cycle, spike, kept, last };

  std::uint64_t resident_bytes = 0;
  double at_seconds = 0;
  Shape shape = Shape::slight;
  std::uint64_t rise_bytes = 0;
  // The stretch for which it was above half of its height.
  double from_seconds = 0;
  double seconds = 0;
  std::uint64_t times = 1;
  std::uint64_t live_bytes = 0;
  std::uint64_t requested_bytes = 0;
  bool scanned = false;
  std::vector<PeakPart> parts;
};

}  // namespace heapspy
