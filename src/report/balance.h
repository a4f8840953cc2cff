#pragma once

// What the analysis has concluded about a process as a whole. The headline, the order of the
// processes and the gate all read this, so they cannot disagree.

#include <cstdint>
#include <optional>

namespace heapspy {

// The rows of the table of headlines in docs/verdicts.md.
enum class Headline : std::uint8_t {
  lost_at_exit,
  runtime_heap,
  fragmenting,
  unexplained,
  copied_pages,
  losing,
  growing,
  clean_at_exit,
  much_lost,
  much_free,
  small_leak,
  peak,
  shared_memory,
  steady,
  suppressed,
  few_blocks,
  levelling_off,
  risen,
  idle,
  no_allocations,
  too_early,
  scanned,
};

// Lost memory in totals, as a finished run or a scan speaks of it.
struct Losses {
  std::uint64_t bytes = 0;
  std::uint64_t blocks = 0;
  std::uint64_t suppressed_bytes = 0;
  std::uint64_t suppressed_blocks = 0;
  // The least that the scan has found beyond what findings and rules account for. In a watch that
  // did not see the whole life of the process, a small loss is left out.
  std::uint64_t bytes_without_sites = 0;
  std::uint64_t blocks_without_sites = 0;
  bool lack_sites = false;  // Most of the blocks are known from the scan alone.

  bool has_any_without_sites() const { return bytes_without_sites > 0 || blocks_without_sites > 0; }
  Losses& operator+=(const Losses& other);
};

// What the headline says, and the figures that it rests on. Rates are of resident memory.
struct Balance {
  Headline headline = Headline::too_early;
  // These three are of the process as a whole.
  std::optional<double> rising_bytes_per_second;  // If its anonymous memory keeps rising.
  bool has_levelled_off = false;
  bool was_at_work = false;
  double lost_bytes_per_second = 0;
  double leaking_bytes_per_second = 0;  // Lost or growing.
  std::optional<double> suppressed_bytes_per_second;
  std::optional<double> rise_bytes;  // If it is more than a healthy process wavers by.
  double explained_bytes = 0;        // By the findings, suppressed or not.
  std::optional<double> ceiling_bytes;
  Losses losses;
  bool has_lost = false;
  bool has_lost_once = false;
  bool holds_older_losses = false;
  bool peak_comes_first = false;  // Before whatever the headline's row has to say.
};

}  // namespace heapspy
