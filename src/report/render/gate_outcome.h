#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace heapspy {

// What a gate has made of a report. The exit status and the renderers both go by this, so they
// cannot disagree. Findings, sites and processes are indices into the report.
struct GateOutcome {
  // False where the user set no gate, and one stands in because the format has to pass or fail.
  bool is_asked_for = false;
  // Each finding that fails, with those of its sites that are of a kind which the gate counts.
  std::map<std::size_t, std::vector<std::size_t>> failing_findings;
  std::set<std::size_t> failing_without_sites;
  // Why each could not be checked, in words.
  std::map<std::size_t, std::string> unchecked_processes;
  std::vector<std::string> unchecked_elsewhere;  // Such as a process that the report lacks.
  int program_status = 0;                        // Under `run`.

  bool fails() const { return !failing_findings.empty() || !failing_without_sites.empty(); }
  bool is_all_checked() const { return unchecked_processes.empty() && unchecked_elsewhere.empty(); }
};

}  // namespace heapspy
