#pragma once

// Says which processes have a finding, and names each so that it can be run again.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "report/report.h"

namespace heapspy {

// One process's part in a finding.
struct ProcessShare {
  std::size_t process = 0;
  std::vector<std::size_t> sites;  // In the finding's order.
  std::string amount;              // Empty where a merge has not kept it.
};

// In the order of the processes. A site whose process the report lacks is in none.
std::vector<ProcessShare> shares_of(const Report& report, std::span<const std::size_t> sites);

// Every word in full. One that a shell would split is quoted.
std::string whole_command_text(std::span<const std::string> command);
// The same, with its pid.
std::string whole_process_text(const Report::Process& process);
// Whether the report has one process, and its title has room for all of that one's arguments.
bool is_named_by_title(const Report& report);

}  // namespace heapspy
