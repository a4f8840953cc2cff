#include "report/headline.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "report/copy_phrases.h"
#include "report/coverage.h"
#include "report/frames.h"
#include "report/holder_phrases.h"
#include "report/losses.h"
#include "report/phrases.h"
#include "report/runtime_phrases.h"
#include "report/scan_total.h"

namespace heapspy {
namespace {

std::string lost_text(const Report::Scan& scan) {
  return fmt::format("nothing points to {} in {}, of {} in use", format_bytes(scan.lost_bytes),
                     format_count(scan.lost_blocks, "block"), format_bytes(scan.in_use_bytes));
}

// For a headline that is about something else.
std::string also_lost_text(const Report::Scan& scan) {
  return fmt::format(" Besides that, {}.", lost_text(scan));
}

constexpr const char* mostly_free =
    "Fragmentation: most of the resident heap is free memory that the allocator keeps.";

std::string scan_headline(const Report::Process& process) {
  if (process.core && !process.core->complete)
    return "Undecided: the core is truncated, or the files that it needs are not here.";
  const std::string also_lost =
      process.scan && process.scan->lost_blocks > 0 ? also_lost_text(*process.scan) : "";
  if (process.runtime_heap && process.diagnosis != Diagnosis::leak)
    return runtime_heap_headline(process) + also_lost;
  if (!process.scan) return "Undecided: no block could be checked.";
  const Report::Scan& scan = *process.scan;
  if (process.diagnosis == Diagnosis::fragmentation) return mostly_free + also_lost;
  if (scan.lost_blocks == 0)
    return "Nothing is lost: something points to every block that was checked.";
  return fmt::format("{}: {}.{}",
                     process.diagnosis == Diagnosis::leak ? "Leak" : "Next to nothing is lost",
                     lost_text(scan), runtime_heap_remark(process));
}

std::string daily_text(double bytes_per_second) {
  return fmt::format("{}, which would come to {} a day", rate_text(bytes_per_second),
                     format_bytes(bytes_per_second * 86400));
}

// What else the reader has to know of the findings.
std::string remarks(const Report::Process& process) {
  if (process.runtime_heap) return runtime_heap_remark(process);
  const Balance& balance = process.balance;
  if (!balance.rise_bytes || balance.explained_bytes >= *balance.rise_bytes * 0.7) return "";
  const double percent = 100 * balance.explained_bytes / *balance.rise_bytes;
  return fmt::format(" The findings explain {}{:.0f}% of its growth.", percent < 1 ? "under " : "",
                     std::max(percent, 1.0));
}

// Whatever a watch leads with, it does not leave out what is lost.
std::string other_losses_text(const Report::Process& process) {
  const Balance& balance = process.balance;
  if (!process.scan || balance.headline == Headline::much_lost) return "";
  if (balance.holds_older_losses) {
    return process.diagnosis >= Diagnosis::steady
               ? fmt::format(" But {}.", lost_text(*process.scan))
           : balance.has_lost ? fmt::format(" In all, {}.", lost_text(*process.scan))
                              : also_lost_text(*process.scan);
  }
  if (process.diagnosis == Diagnosis::leak || !balance.has_lost_once) return "";
  return fmt::format(" It lost {} in {}, once.", format_bytes(balance.losses.bytes),
                     format_count(balance.losses.blocks, "block"));
}

std::string unexplained_text(const Report::Process& process) {
  const Report::Memory memory = process.memory.value_or(Report::Memory());
  const bool is_most = memory.growth && memory.growth->unexplained_bytes <=
                                            process.balance.rise_bytes.value_or(0) * 0.9;
  return fmt::format(
      "Unexplained growth: the process grows by {}, and {} of that rise is in no block or mapping "
      "that was watched.",
      rate_text(memory.growth_bytes_per_second), is_most ? "most" : "nearly all");
}

std::string steady_text(const Report::Process& process) {
  const bool has_read_files =
      process.memory && process.memory->growth && process.memory->growth->file_bytes >= 1 << 20;
  return "Steady: nothing that was watched keeps growing." + runtime_heap_caveat(process) +
         (has_read_files ? " It has only read mapped files." : "");
}

std::string watch_headline(const Report::Process& process) {
  const Balance& balance = process.balance;
  const std::string wait = process.wait_seconds
                               ? fmt::format(" A watch of about {} should settle it.",
                                             format_duration(Seconds(*process.wait_seconds)))
                               : "";
  const std::string rise = format_bytes(balance.rise_bytes.value_or(0));
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  switch (balance.headline) {
    case Headline::runtime_heap:
      return runtime_heap_headline(process);
    case Headline::fragmenting:
      return "Fragmentation: the growth is free memory that the allocator keeps.";
    case Headline::unexplained:
      return unexplained_text(process);
    case Headline::copied_pages:
      return copying_text(process);
    case Headline::losing:
      return fmt::format("Leak: memory is being lost at {}.{}",
                         rate_text(balance.lost_bytes_per_second), remarks(process));
    case Headline::growing:
      return fmt::format("Growth: blocks pile up at {}, and are not being freed.{}",
                         rate_text(balance.leaking_bytes_per_second), remarks(process));
    case Headline::much_lost:
      return fmt::format("Leak: {}. The watch saw {} of that being lost.",
                         lost_text(process.scan.value_or(Report::Scan())),
                         balance.has_lost ? "little" : "none");
    case Headline::much_free:
      return mostly_free;
    case Headline::small_leak:
      return fmt::format("Small leak: memory is being lost at {}.{}",
                         daily_text(balance.lost_bytes_per_second), remarks(process));
    case Headline::peak:
      return process.death ? "It has not been shown to leak."
             : balance.rise_bytes
                 ? fmt::format("It has kept {} of that, but has not been shown to keep growing.",
                               rise)
                 : "It gave that back, and no leak was seen.";
    case Headline::shared_memory:
      return fmt::format(
          "Steady: no leak was seen. The rise of {} is in shared memory that it already had.",
          rise);
    case Headline::steady:
      return steady_text(process);
    case Headline::suppressed:
      return "No other leak was seen.";
    case Headline::few_blocks:
      return fmt::format(
          "Undecided: a few blocks pile up at {}. A pool that is filling looks the same.{}",
          daily_text(balance.leaking_bytes_per_second), wait);
    case Headline::levelling_off:
      if (process.runtime_heap && !balance.ceiling_bytes) return runtime_heap_headline(process);
      return balance.ceiling_bytes
                 ? fmt::format(
                       "Undecided: its growth is levelling off, towards about {} in new blocks.{}",
                       format_bytes(*balance.ceiling_bytes), wait)
                 : fmt::format("Undecided: it grew by {}, and then levelled off.{}", rise, wait);
    case Headline::risen:
      return fmt::format("Undecided: it grew by {}, but has not been shown to keep growing.{}{}",
                         rise, balance.leaking_bytes_per_second > 0 ? remarks(process) : "", wait);
    case Headline::idle:
    case Headline::no_allocations:
      return runtime == nullptr
                 ? "Undecided: no allocation was seen."
                 : fmt::format("Undecided: no native allocation was seen, and {} has not grown.",
                               runtime->heap);
    default:
      return wait.empty() ? "Undecided: there is too little evidence."
                          : "Undecided: it is too early to tell." + wait;
  }
}

std::string suppressed_text(const Losses& losses) {
  return losses.suppressed_blocks == 0
             ? ""
             : fmt::format(" That leaves out {} in {}, which is suppressed.",
                           format_bytes(losses.suppressed_bytes),
                           format_count(losses.suppressed_blocks, "lost block"));
}

std::string totals_text(const Report& report, const Losses& losses, bool is_checked) {
  is_checked &= find_missed_process(report) == nullptr;
  const bool has_children =
      std::ranges::count(report.notices, NoticeKind::children_not_watched, &Notice::kind) > 0;
  const bool has_runtime = std::ranges::any_of(report.processes, opaque_runtime_of);
  const std::string text =
      losses.blocks > 0 ? fmt::format("Leak: {} lost in {}.", format_bytes(losses.bytes),
                                      format_count(losses.blocks, "block"))
      : !is_checked     ? "Not checked in full: see the blind spots."
      : has_children    ? "No leaks in this process, but its children were not checked."
      : has_runtime     ? "No leaks in native memory."
                        : "No leaks.";
  return text + suppressed_text(losses);
}

// An exec frees everything, so it needs no scan.
bool is_checked_to_end(const Report& report, const Report::Process& process) {
  return find_gap(report, process) == nullptr &&
         (process.end == WatchEnd::exec || is_scanned_in_full(report, process));
}

constexpr const char* piled_up =
    " Blocks piled up while it ran, but were held to the end, or freed.";

std::string finished_headline(const Report& report, const Report::Process& process) {
  const std::string totals =
      totals_text(report, process.balance.losses, is_checked_to_end(report, process));
  if (process.diagnosis == Diagnosis::growth)
    return totals + (process.scan ? piled_up : " Blocks piled up while it ran.");
  const bool says_more =
      process.diagnosis == Diagnosis::fragmentation || process.diagnosis == Diagnosis::unexplained;
  return says_more ? totals + " " + watch_headline(process) : totals;
}

std::string limit_text(const Report::Process& process) {
  if (!process.memory || !process.memory->seconds_to_limit || !process.memory->limit_bytes)
    return "";
  return fmt::format(" At this rate its control group reaches the limit of {} in {}.",
                     format_bytes(*process.memory->limit_bytes),
                     format_duration(Seconds(*process.memory->seconds_to_limit)));
}

std::string suppressed_rate_text(double rate) {
  return fmt::format(" That leaves out {}, which is suppressed.", rate_text(rate));
}

using SomeProcesses = std::span<const Report::Process* const>;

std::string among(SomeProcesses all, const auto& counts) {
  const auto count = std::ranges::count_if(all, [&](const auto* each) { return counts(*each); });
  return fmt::format("in {} of {} processes", count, all.size());
}

// What some of the processes have lost that no finding accounts for.
std::string service_losses_text(SomeProcesses some, SomeProcesses all) {
  ScanTotal total;
  std::size_t processes = 0;
  for (const Report::Process* const each : some) {
    if (!each->balance.losses.has_any_without_sites() || !each->scan) continue;
    ++processes;
    total.add(*each->scan);
  }
  return processes == 0 ? ""
                        : fmt::format(" In {} of {} processes, {}.", processes, all.size(),
                                      lost_text(total.scan()));
}

std::string service_scan_headline(const Report& report, SomeProcesses all) {
  const Report::Process& worst = *all.front();
  const auto leaks = [](const Report::Process& each) { return each.diagnosis == Diagnosis::leak; };
  const Report::Scan total = ScanTotal(report.processes).scan();
  if (leaks(worst)) return fmt::format("Leak {}: {}.", among(all, leaks), lost_text(total));
  if (worst.diagnosis == Diagnosis::fragmentation || worst.runtime_heap || !worst.scan)
    return fmt::format("{} That is {}.{}", diagnosis_text(report, worst), process_text(worst),
                       service_losses_text(all.subspan(1), all));
  return scan_headline({.scan = total});
}

// The rates of all the processes, in the words that the worst one has.
std::string service_rate_headline(SomeProcesses all) {
  const bool is_lost = all.front()->balance.headline == Headline::losing;
  const auto rate_of = [&](const Report::Process& each) {
    return is_lost ? each.balance.lost_bytes_per_second : each.balance.leaking_bytes_per_second;
  };
  double rate = 0;
  double suppressed = 0;
  for (const Report::Process* const each : all) {
    rate += rate_of(*each);
    suppressed += each->balance.suppressed_bytes_per_second.value_or(0);
  }
  const std::string where = among(
      all, [&](const Report::Process& each) { return is_troubled(each) && rate_of(each) > 0; });
  std::string text =
      is_lost ? fmt::format("Leak: memory is being lost at {}, {}.", rate_text(rate), where)
              : fmt::format("Growth: blocks pile up at {}, {}, and are not being freed.",
                            rate_text(rate), where);
  text += service_losses_text(all, all);
  if (suppressed > 0) text += suppressed_rate_text(suppressed);
  return text + limit_text(*all.front());
}

}  // namespace

std::string service_headline(const Report& report, const Processes& all) {
  if (report.is_finished_run()) return run_headline(report);
  if (report.is_only_a_scan()) return service_scan_headline(report, all);
  const Report::Process& worst = *all.front();
  const Headline headline = worst.balance.headline;
  if (headline == Headline::peak)
    return diagnosis_text(report, worst) + service_losses_text(std::span(all).subspan(1), all);
  if (headline == Headline::losing || headline == Headline::growing)
    return service_rate_headline(all);
  std::string text = diagnosis_text(report, worst);
  if ((worst.diagnosis != Diagnosis::steady && headline != Headline::idle) ||
      worst.balance.losses.has_any_without_sites())
    text += fmt::format(" That is pid {}, the worst of {} processes.", worst.pid, all.size());
  return text + service_losses_text(std::span(all).subspan(1), all);
}

std::string run_headline(const Report& report) {
  const bool is_checked = std::ranges::all_of(
      report.processes,
      [&](const Report::Process& process) { return is_checked_to_end(report, process); });
  const Losses losses = total_losses(report);
  return totals_text(report, losses, is_checked) +
         (losses.blocks == 0 && is_checked && !report.findings.empty() ? piled_up : "");
}

std::string diagnosis_text(const Report& report, const Report::Process& process) {
  if (process.kind == ProcessKind::scanned) return scan_headline(process);
  if (process.is_finished()) return finished_headline(report, process);
  std::string text = watch_headline(process) + other_losses_text(process);
  if (const auto rate = process.balance.suppressed_bytes_per_second)
    text += suppressed_rate_text(*rate);
  return text + limit_text(process);
}

}  // namespace heapspy
