#include "report/headline.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "report/balance.h"
#include "report/coverage.h"
#include "report/holder_phrases.h"
#include "report/losses.h"
#include "report/phrases.h"
#include "report/runtime_frames.h"
#include "report/runtime_phrases.h"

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
std::string remarks(const Report::Process& process, const Balance& books) {
  if (process.runtime_heap) return runtime_heap_remark(process);
  if (!books.has_risen() || books.leaked_bytes >= books.rise * 0.7) return "";
  const double percent = 100 * books.leaked_bytes / books.rise;
  return fmt::format(" The findings explain {}{:.0f}% of its growth.", percent < 1 ? "under " : "",
                     std::max(percent, 1.0));
}

bool leads_with_scan(const Balance& books) {
  return !books.has_lost || (books.is_slight() && books.holds_much_lost());
}

std::string leak_headline(const Report::Process& process, const Balance& books) {
  if (books.has_lost && !books.is_slight())
    return fmt::format("Leak: memory is being lost at {}.{}", rate_text(books.lost_rate),
                       remarks(process, books));
  if (process.scan && leads_with_scan(books))
    return fmt::format("Leak: {}. The watch saw {} of that being lost.", lost_text(*process.scan),
                       books.has_lost ? "little" : "none");
  return fmt::format("Small leak: memory is being lost at {}.{}", daily_text(books.lost_rate),
                     remarks(process, books));
}

std::string undecided_headline(const Report::Process& process, const Balance& books) {
  const std::string wait = process.wait_seconds
                               ? fmt::format(" A watch of about {} should settle it.",
                                             format_duration(Seconds(*process.wait_seconds)))
                               : "";
  const std::string rise = format_bytes(books.rise);
  if (books.has_suppressed && !books.has_growing && books.leaked_bytes >= books.rise * 0.7)
    return "No other leak was seen.";
  if (books.has_risen() && books.growth.shared_bytes > books.rise * 0.8)
    return fmt::format("No leak was seen: the rise of {} is in shared memory that it already had.",
                       rise);
  if (books.has_growing && !books.has_risen()) {
    return fmt::format(
        "Undecided: a few blocks pile up at {}. A pool that is filling looks the same.{}",
        daily_text(books.leaking_rate), wait);
  }
  if (books.ceiling > 0 && books.ceiling >= books.undecided_bytes / 2) {
    return fmt::format("Undecided: its growth is levelling off, towards about {} in new blocks.{}",
                       format_bytes(books.ceiling), wait);
  }
  if (books.has_risen())
    return fmt::format("Undecided: it grew by {}, but has not been shown to keep growing.{}", rise,
                       wait);
  if (const OpaqueRuntime* const runtime = opaque_runtime_of(process);
      runtime != nullptr && !books.saw_any)
    return fmt::format("Undecided: no native allocation was seen, and {} has not grown.",
                       runtime->heap);
  if (!books.saw_any) return "Undecided: no allocation was seen.";
  return wait.empty() ? "Undecided: there is too little evidence."
                      : "Undecided: it is too early to tell." + wait;
}

// Whatever a watch leads with, it does not leave out what is lost.
std::string other_losses_text(const Report::Process& process, const Balance& books) {
  if (!process.scan) return "";
  const bool is_leak = process.diagnosis == Diagnosis::leak;
  if (is_leak && leads_with_scan(books)) return "";
  if (books.losses.has_any_without_sites() || books.holds_some_lost()) {
    return process.diagnosis >= Diagnosis::steady
               ? fmt::format(" But {}.", lost_text(*process.scan))
           : books.has_lost ? fmt::format(" In all, {}.", lost_text(*process.scan))
                            : also_lost_text(*process.scan);
  }
  if (is_leak || !books.has_lost_once()) return "";
  return fmt::format(" It lost {} in {}, once.", format_bytes(books.losses.bytes),
                     format_count(books.losses.blocks, "block"));
}

std::string watch_headline(const Report::Process& process, const Balance& books) {
  if (books.is_led_by_runtime_heap()) return runtime_heap_headline(process);
  switch (process.diagnosis) {
    case Diagnosis::leak:
      return leak_headline(process, books);
    case Diagnosis::growth:
      return fmt::format("Growth: blocks pile up at {}, and are not being freed.{}",
                         rate_text(books.leaking_rate), remarks(process, books));
    case Diagnosis::fragmentation:
      return books.holds_much_free() && !books.is_fragmenting()
                 ? mostly_free
                 : "Fragmentation: the growth is free memory that the allocator keeps.";
    case Diagnosis::unexplained:
      return fmt::format(
          "Unexplained growth: the process grows by {}, and {} of that rise is in no block or "
          "mapping that was watched.",
          rate_text(process.memory ? process.memory->growth_bytes_per_second : 0),
          books.growth.unexplained_bytes > books.rise * 0.9 ? "nearly all" : "most");
    case Diagnosis::steady:
      return "Steady: nothing that was watched keeps growing." + runtime_heap_caveat(process) +
             (books.growth.file_bytes >= 1 << 20 ? " It has only read mapped files." : "");
    case Diagnosis::undecided:
      break;
  }
  return undecided_headline(process, books);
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
      totals_text(report, losses_of(report, process), is_checked_to_end(report, process));
  if (process.diagnosis == Diagnosis::growth)
    return totals + (process.scan ? piled_up : " Blocks piled up while it ran.");
  const bool says_more =
      process.diagnosis == Diagnosis::fragmentation || process.diagnosis == Diagnosis::unexplained;
  return says_more ? totals + " " + watch_headline(process, Balance(report, process)) : totals;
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

std::string among(std::span<const Standing> standings, const auto& counts) {
  return fmt::format("in {} of {} processes", std::ranges::count_if(standings, counts),
                     standings.size());
}

// What some of the processes have lost that no finding accounts for.
std::string service_losses_text(std::span<const Standing> some, std::span<const Standing> all) {
  Report::Scan total;
  std::size_t processes = 0;
  for (const Standing& each : some) {
    if (!each.has_losses_without_sites || !each.process->scan) continue;
    ++processes;
    total.lost_bytes += each.process->scan->lost_bytes;
    total.lost_blocks += each.process->scan->lost_blocks;
    total.in_use_bytes += each.process->scan->in_use_bytes;
  }
  return processes == 0
             ? ""
             : fmt::format(" In {} of {} processes, {}.", processes, all.size(), lost_text(total));
}

std::string service_scan_headline(const Report& report, std::span<const Standing> standings) {
  const Report::Process& worst = *standings.front().process;
  const auto leaks = [](const Standing& each) {
    return each.process->diagnosis == Diagnosis::leak;
  };
  const Report::Scan total = all_scans_together(report);
  if (worst.diagnosis == Diagnosis::leak)
    return fmt::format("Leak {}: {}.", among(standings, leaks), lost_text(total));
  if (worst.diagnosis == Diagnosis::fragmentation || worst.runtime_heap || !worst.scan)
    return fmt::format("{} That is {}.{}", diagnosis_text(report, worst), process_text(worst),
                       service_losses_text(standings.subspan(1), standings));
  return scan_headline({.scan = total});
}

// The rates of all the processes, in the words that one would get.
std::string service_rate_headline(const Report& report, std::span<const Standing> standings) {
  double lost = 0;
  double leaking = 0;
  for (const Standing& each : standings) {
    lost += each.lost_rate;
    leaking += each.leaking_rate;
  }
  std::string text =
      2 * lost >= leaking
          ? fmt::format("Leak: memory is being lost at {}, {}.", rate_text(lost),
                        among(standings,
                              [](const Standing& each) {
                                return each.is_troubled() && each.lost_rate > 0;
                              }))
          : fmt::format("Growth: blocks pile up at {}, {}, and are not being freed.",
                        rate_text(leaking), among(standings, [](const Standing& each) {
                          return each.is_troubled() && each.leaking_rate > 0;
                        }));
  double suppressed = 0;
  for (const Report::Site& site : report.sites)
    suppressed += site.suppressed && is_leak(site.verdict) ? site.resident_growth() : 0;
  text += service_losses_text(standings, standings);
  if (suppressed > 0) text += suppressed_rate_text(suppressed);
  return text + limit_text(*standings.front().process);
}

}  // namespace

std::string service_headline(const Report& report, std::span<const Standing> standings) {
  if (report.is_finished_run()) return run_headline(report);
  if (report.is_only_a_scan()) return service_scan_headline(report, standings);
  const Standing& first = standings.front();
  const Report::Process& worst = *first.process;
  if (worst.diagnosis <= Diagnosis::growth && first.leaking_rate > 0 &&
      !Balance(report, worst).is_slight())
    return service_rate_headline(report, standings);
  std::string text = diagnosis_text(report, worst);
  if ((worst.diagnosis != Diagnosis::steady && !first.is_idle) || first.has_losses_without_sites)
    text += fmt::format(" That is pid {}, the worst of {} processes.", worst.pid, standings.size());
  return text + service_losses_text(standings.subspan(1), standings);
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
  const Balance books(report, process);
  std::string text = watch_headline(process, books) + other_losses_text(process, books);
  if (books.has_suppressed) text += suppressed_rate_text(books.suppressed_rate);
  return text + limit_text(process);
}

}  // namespace heapspy
