#pragma once

// The result of a watch. Every renderer reads only this; docs/report.md explains each field.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/verdict.h"

namespace heapspy {

enum class Breakpoints : std::uint8_t { jump, trap };
enum class WatchEnd : std::uint8_t { detached, exited, exec };
enum class Diagnosis : std::uint8_t { leak, growth, fragmentation, unexplained, steady, undecided };

struct Report {
  // Seconds from the start, and bytes.
  using Curve = std::vector<std::array<double, 2>>;

  struct Watch {
    double seconds = 0;
    Breakpoints breakpoints = Breakpoints::jump;
    bool exact = false;
    std::uint64_t samples = 0;
    std::uint64_t dropped_events = 0;
    double overhead = 0;
    double longest_pause_ms = 0;
    std::optional<double> sampling_overhead;
    std::optional<std::uint64_t> seed;
    std::optional<std::uint64_t> sample_interval;
    std::optional<double> min_age_seconds;
    std::optional<double> smallest_leak_bytes_per_second;
    std::optional<std::uint64_t> smallest_leak_blocks;
  };

  struct Memory {
    std::uint64_t resident_bytes_start = 0;
    std::uint64_t resident_bytes_end = 0;
    double growth_bytes_per_second = 0;
    Curve history;
  };

  struct Process {
    int pid = 0;
    std::vector<std::string> command;
    std::string allocator;
    WatchEnd end = WatchEnd::detached;
    Diagnosis diagnosis = Diagnosis::undecided;
    std::optional<double> seconds;
    std::optional<bool> restored;
    std::optional<Memory> memory;
  };

  struct Frame {
    std::optional<std::string> function;
    std::optional<std::string> symbol;
    std::optional<std::string> file;
    std::optional<int> line;
    std::optional<bool> inlined;
    std::optional<std::string> module;
    std::uint64_t offset = 0;
    std::optional<std::string> build_id;  // Only where a debug file could add to the frame.
  };

  struct Site {
    int pid = 0;
    Verdict verdict = Verdict::undecided;
    bool suppressed = false;
    std::uint64_t live_bytes = 0;
    std::uint64_t live_bytes_low = 0;
    std::uint64_t live_bytes_high = 0;
    std::uint64_t live_blocks = 0;
    std::uint64_t allocated_bytes = 0;
    std::uint64_t allocated_blocks = 0;
    double growth_bytes_per_second = 0;
    std::optional<std::uint64_t> resident_bytes;  // Only for mappings.
    std::optional<std::uint64_t> samples;
    std::optional<std::uint64_t> suspect_bytes;
    std::optional<std::uint64_t> unknown_bytes;
    std::optional<double> oldest_age_seconds;
    std::optional<double> mean_age_seconds;
    std::optional<Curve> history;
    bool stack_complete = false;
    std::vector<std::uint32_t> stack;  // Indices into `frames`, innermost first.

    // Address space that is never touched costs no memory.
    double resident_share() const {
      return resident_bytes && live_bytes > 0
                 ? static_cast<double>(*resident_bytes) / static_cast<double>(live_bytes)
                 : 1;
    }
    double resident_growth() const { return growth_bytes_per_second * resident_share(); }
  };

  struct Finding {
    Verdict verdict = Verdict::growing;
    std::optional<std::string> function;
    std::optional<std::string> file;
    std::optional<int> line;
    std::vector<std::size_t> sites;
    std::uint64_t live_bytes = 0;
    double growth_bytes_per_second = 0;
  };

  Watch watch;
  std::vector<Process> processes;
  std::vector<Finding> findings;
  std::vector<Site> sites;
  std::vector<Frame> frames;
  std::vector<std::string> warnings;
};

}  // namespace heapspy
