#include "report/render/process_shares.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/losses.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

std::vector<std::uint32_t> processes_with(const Report& report, const Report::Site& site) {
  if (site.leaks_in) return *site.leaks_in;
  if (site.process) return {*site.process};
  // Release 0.1 saved only the pid.
  const auto found = std::ranges::find(report.processes, site.pid, &Report::Process::pid);
  return {static_cast<std::uint32_t>(found - report.processes.begin())};
}

std::string share_amount(const Report& report, const ProcessShare& share) {
  double rate = 0;
  double peak = 0;
  Losses losses;
  bool is_added_up = false;
  for (const std::size_t index : share.sites) {
    const Report::Site& site = report.sites[index];
    rate += site.resident_growth() * site.share_in(static_cast<std::uint32_t>(share.process));
    peak += peak_of(site);
    losses += losses_of(site);
    is_added_up |= site.leaks_in && site.leaks_in->size() > 1;
  }
  if (!report.processes[share.process].start) return rate_text(rate);
  if (is_added_up) return "";
  return losses.blocks > 0 ? fmt::format("{} in {}", format_bytes(losses.bytes),
                                         format_count(losses.blocks, "block"))
                           : "to " + format_bytes(peak);
}

}  // namespace

std::vector<ProcessShare> shares_of(const Report& report, std::span<const std::size_t> sites) {
  std::map<std::size_t, std::vector<std::size_t>> by_process;
  for (const std::size_t site : sites) {
    for (const std::size_t process : processes_with(report, report.sites[site])) {
      if (process < report.processes.size()) by_process[process].push_back(site);
    }
  }
  std::vector<ProcessShare> shares;
  for (auto& [process, own] : by_process) {
    ProcessShare& share = shares.emplace_back(ProcessShare{process, std::move(own)});
    share.amount = share_amount(report, share);
  }
  return shares;
}

std::string whole_command_text(std::span<const std::string> command) {
  if (command.empty()) return "an unknown program";
  // The first word may be a title that a server has given itself, which no shell has split.
  std::string text = command.front();
  for (const std::string& word : command.subspan(1)) text += " " + quoted_word(word);
  return text;
}

std::string whole_process_text(const Report::Process& process) {
  return fmt::format("{} (pid {})", whole_command_text(process.command), process.pid);
}

bool is_named_by_title(const Report& report) {
  if (report.processes.size() != 1 || report.comparison) return false;
  const Report::Process& process = report.processes.front();
  return command_text(process) == command_text(process, std::string::npos);
}

}  // namespace heapspy
