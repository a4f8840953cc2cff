#pragma once

#include <optional>
#include <span>

#include "report/report.h"

namespace heapspy {

// Compares what the scans of two reports have found lost, which rates and live bytes do not show.
class LossComparison {
 public:
  LossComparison(const Report& older, const Report& newer);

  // How a finding has changed, by its sites in each report. Empty if its lost blocks do not settle
  // that, and its rate or its live bytes have to.
  std::optional<Change> change_of(std::span<const std::size_t> older_sites,
                                  std::span<const std::size_t> newer_sites) const;
  // Fills in the figures of lost memory, if the findings alone do not tell how that has changed.
  void compare_totals(Report::Comparison& comparison) const;

 private:
  struct Amount {
    double bytes = 0;
    double blocks = 0;
  };
  // The truth is between `lost`, and that together with `unchecked`.
  struct Totals {
    Amount lost;
    Amount unchecked;
    Amount hidden;  // How much stale pointers may hide in one scan and not in another.
    bool is_whole = true;

    Amount most() const { return {lost.bytes + unchecked.bytes, lost.blocks + unchecked.blocks}; }
  };

  // Empty unless each process that was to be scanned was.
  static std::optional<Totals> totals_of(const Report& report);
  bool exceeds(Amount amount, Amount other, Amount hidden) const;

  const Report& older_;
  const Report& newer_;
  std::optional<Totals> before_;
  std::optional<Totals> now_;
  bool are_runs_;
  bool is_same_process_;
  bool by_totals_;
  bool older_has_unsampled_;
};

}  // namespace heapspy
