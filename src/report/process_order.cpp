#include "report/process_order.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "report/words.h"

namespace heapspy {
namespace {

auto severity(const Report::Process& process, bool goes_by_rate, bool goes_by_scan) {
  const Balance& balance = process.balance;
  const bool is_copying = balance.headline == Headline::copied_pages;
  const double rate = is_copying && process.memory && process.memory->copying
                          ? process.memory->copying->bytes_per_second.value_or(0)
                      : process.memory && process.diagnosis > Diagnosis::growth
                          ? process.memory->growth_bytes_per_second
                          : balance.leaking_bytes_per_second;
  const bool troubled = is_troubled(process);
  const bool is_idle = balance.headline == Headline::idle;
  const bool is_in_doubt =
      process.kind == ProcessKind::watched && !is_idle && process.diagnosis == Diagnosis::undecided;
  return std::tuple(troubled, goes_by_rate && troubled ? std::max(rate, 0.0) : 0,
                    troubled ? lost_bytes_of(process, goes_by_scan) : 0, balance.peak_comes_first,
                    is_copying, balance.losses.has_any_without_sites(),
                    process.runtime_heap.has_value(), is_in_doubt && goes_by_rate, !is_idle,
                    balance.leaking_bytes_per_second, process.scan ? process.scan->in_use_bytes : 0,
                    resident_bytes_of(process));
}

}  // namespace

std::uint64_t lost_bytes_of(const Report::Process& process, bool goes_by_scan) {
  return goes_by_scan && process.scan ? process.scan->lost_bytes : process.balance.losses.bytes;
}

std::string_view diagnosis_word(const Report::Process& process) {
  if (process.balance.headline == Headline::idle) return "idle";
  if (process.balance.headline == Headline::peak) return "peak";
  if (process.balance.headline == Headline::copied_pages) return "copying";
  if (process.kind == ProcessKind::scanned && !is_troubled(process))
    return !process.scan ? "not checked" : process.scan->lost_blocks > 0 ? "small loss" : "no leak";
  return word_for(process.diagnosis);
}

Processes worst_first(const Report& report) {
  const bool goes_by_rate = !report.is_finished_run();
  const bool goes_by_scan = goes_by_rate || report.has_added_up_sites();
  Processes processes;
  for (const Report::Process& process : report.processes) processes.push_back(&process);
  std::ranges::stable_sort(processes, std::greater(), [&](const Report::Process* process) {
    return severity(*process, goes_by_rate, goes_by_scan);
  });
  return processes;
}

}  // namespace heapspy
