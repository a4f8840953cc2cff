#pragma once

#include <string_view>
#include <vector>

#include "report/report.h"

namespace heapspy {

// How one process compares with the others of its report.
struct Standing {
  const Report::Process* process = nullptr;
  // In resident bytes a second, without what is suppressed.
  double lost_rate = 0;
  double leaking_rate = 0;  // Lost or growing.
  std::uint64_t lost_bytes = 0;
  bool has_losses_without_sites = false;
  bool is_idle = false;  // It is undecided only because it did nothing, as a master often does.

  bool is_troubled() const { return process->diagnosis < Diagnosis::steady; }
  std::uint64_t resident_bytes() const {
    return process->memory ? process->memory->resident_bytes_end : 0;
  }
  // Its diagnosis in a word or two.
  std::string_view word() const;
};

std::vector<Standing> worst_first(const Report& report);

}  // namespace heapspy
