#pragma once

#include <cstdint>
#include <optional>

#include "watch/options.h"

namespace heapspy {

enum class ScanPurpose : std::uint8_t {
  first_count,  // Later scans measure the holders' growth against it.
  recount,      // For the reports that are made during the watch.
  asked_for,    // By the user, at that moment or with --scan-every.
  high_memory,  // So that a peak has holders, even if it is the process's end.
};

// When to scan while the watch goes on.
class ScanSchedule {
 public:
  explicit ScanSchedule(const WatchOptions& options);

  // For a heap that is cheap to scan.
  void plan_counts();
  // Somebody reads reports during the watch, so recounts are worth their cost.
  void note_report() { has_reader_ = true; }
  void ask_for_scan() { asked_for_.due = Seconds::zero(); }
  // Each time that they have been read. The limit is read more rarely.
  void note_size(const MemoryUsage& usage);
  void note_limit(const std::optional<MemoryLimit>& limit, const MemoryUsage& usage);

  // A peak does not wait, so its scan takes the place of a count that is under way.
  bool has_more_urgent_scan() const {
    return high_memory_ == HighMemory::reached && purpose_ < ScanPurpose::asked_for;
  }
  std::optional<ScanPurpose> start_if_due(Seconds now);
  // Returns what that scan was for.
  ScanPurpose end_scan(Seconds now);

 private:
  // The period doubles after each scan, up to the longest.
  struct Timer {
    Seconds due = Seconds::max();
    std::optional<ScanOptions::Periods> periods;

    void restart(Seconds start, Seconds end);
  };

  const WatchOptions& options_;
  Timer asked_for_;
  Timer first_count_;
  Timer recount_;
  std::optional<std::uint64_t> high_bytes_;  // The resident size that calls for a scan.
  enum class HighMemory : std::uint8_t { awaited, reached, scanned };
  HighMemory high_memory_ = HighMemory::awaited;
  bool has_reader_ = false;
  ScanPurpose purpose_ = ScanPurpose::asked_for;
  Seconds start_{};
};

}  // namespace heapspy
