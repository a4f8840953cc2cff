#include "analysis/gate_results.h"

#include <utility>

namespace heapspy {
namespace {

// One finding can be lost in one process and only growing in another, which passes --fail-on lost.
// The minimums are for the finding as a whole, so a site is not held to them.
std::vector<std::size_t> sites_that_count(const Gate& gate, const Report& report,
                                          const Report::Finding& finding) {
  std::vector<std::size_t> sites;
  for (const std::size_t site : finding.sites) {
    if (fails({.fail_on = gate.fail_on}, report, {.verdict = finding.verdict, .sites = {site}}))
      sites.push_back(site);
  }
  return sites.empty() ? finding.sites : sites;
}

// The gate gives only its first reason, so it is shown each part of the report by itself.
std::vector<std::string> unchecked_outside_processes(const Gate& gate, const Report& report) {
  std::vector<std::string> reasons;
  const auto ask = [&](const Report& part) {
    if (auto reason = find_unchecked(gate, part)) reasons.push_back(std::move(*reason));
  };
  for (const Notice& notice : report.notices) ask({.notices = {notice}});
  if (report.comparison) ask({.comparison = report.comparison});
  return reasons;
}

}  // namespace

GateOutcome apply_gate(const Gate& gate, const Report& report) {
  GateOutcome outcome;
  for (std::size_t index = 0; index < report.findings.size(); ++index) {
    if (fails(gate, report, report.findings[index]))
      outcome.failing_findings[index] = sites_that_count(gate, report, report.findings[index]);
  }
  for (std::size_t index = 0; index < report.processes.size(); ++index) {
    const Report::Process& process = report.processes[index];
    if (fails_without_sites(gate, report, process)) outcome.failing_without_sites.insert(index);
    if (auto reason = find_unchecked(gate, report, process))
      outcome.unchecked_processes[index] = std::move(*reason);
  }
  if (auto first_reason = find_unchecked(gate, report)) {
    outcome.unchecked_elsewhere = unchecked_outside_processes(gate, report);
    if (outcome.is_all_checked()) outcome.unchecked_elsewhere.push_back(std::move(*first_reason));
  }
  return outcome;
}

}  // namespace heapspy
