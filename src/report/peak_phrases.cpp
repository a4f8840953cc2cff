#include "report/peak_phrases.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/frames.h"
#include "report/holder_phrases.h"
#include "report/phrases.h"
#include "report/runtime_phrases.h"

namespace heapspy {
namespace {

using enum Peak::Shape;

// Blocks that have filled free memory come to more than the rise.
std::uint64_t bytes_to_explain(const Peak& peak) {
  return std::max(peak.rise_bytes, peak.live_bytes);
}

bool is_rough(const PeakPart& part) {
  return part.error_bytes > part.live_bytes / 4;
}

bool is_mostly_unsampled(const Peak& peak) {
  return peak.parts.empty() || peak.live_bytes < peak.rise_bytes / 2;
}

std::string source_text(const Peak& peak) {
  if (is_mostly_unsampled(peak))
    return " Most of that rise is in no block or mapping that was sampled.";
  const PeakPart& part = peak.parts.front();
  const std::string size = format_bytes(part.live_bytes);
  const std::string lead =
      part.live_bytes > bytes_to_explain(peak) / 2
          ? fmt::format("{}{} of that is", is_rough(part) ? "About " : "", size)
          : fmt::format("Its largest part, {}{}, is", is_rough(part) ? "about " : "", size);
  return fmt::format(" {} from {}{}.", lead, part_text(part),
                     part.holder ? ", held by " + *part.holder : "");
}

std::string height_text(const Report::Process& process, const Peak& peak) {
  const std::string size = format_bytes(peak.resident_bytes);
  const std::string when = format_duration(Seconds(peak.at_seconds)) + " into the watch";
  const std::string length = format_duration(Seconds(peak.seconds));
  switch (peak.shape) {
    case spike:
      return fmt::format(
          "Peak: {} resident, {}, for {}.{}", size, when, length,
          peak.times > 1 ? fmt::format(" It came near that {}.", format_count(peak.times, "time"))
                         : "");
    case cycle:
      return fmt::format("It rises and falls in a cycle, to {} at the most.", size);
    case kept:
      return fmt::format(
          "Its new blocks peaked at {}, {}. Many have been freed since, but the memory has stayed "
          "with the process.",
          format_bytes(peak.live_bytes), when);
    case last:
      if (process.death)
        return fmt::format("Peak: {} resident when it was killed, {}. The last {} took {}.", size,
                           when, format_bytes(peak.rise_bytes / 2), length);
      [[fallthrough]];
    default:
      return fmt::format("At its largest, {}, it had {} resident.", when, size);
  }
}

}  // namespace

bool has_peak_to_show(const Report::Process& process) {
  return process.peak && process.peak->shape != slight &&
         (process.peak->shape != last || process.death || process.is_finished());
}

const Report::Process* find_peak_to_show(const Report& report, bool in_full) {
  const auto importance = [](const Report::Process& process) {
    return std::tuple(process.balance.peak_comes_first, has_peak_to_show(process),
                      process.peak ? bytes_to_explain(*process.peak) : 0);
  };
  const auto most = std::ranges::max_element(report.processes, {}, importance);
  if (most == report.processes.end() || report.comparison || !most->peak) return nullptr;
  return has_peak_to_show(*most) || (in_full && !most->peak->parts.empty()) ? &*most : nullptr;
}

const Report::Site* largest_site_at_peak(const Report& report, const Report::Process& process) {
  if (!has_peak_to_show(process)) return nullptr;
  const Report::Site* largest = nullptr;
  for (const Report::Site& site : report.sites) {
    if (site.peak_bytes && !site.stack.empty() && report.is_site_of(process, site) &&
        (largest == nullptr || site.peak_bytes > largest->peak_bytes))
      largest = &site;
  }
  return largest;
}

std::string part_text(const PeakPart& part) {
  const Report::Frame frame{.function = part.function,
                            .file = part.file,
                            .line = part.line,
                            .module = part.module,
                            .offset = part.offset.value_or(0)};
  return part.file ? frame_text(frame) : frame_name(frame, false);
}

std::string peak_text(const Report::Process& process) {
  const Peak& peak = process.peak.value();
  return height_text(process, peak) + (peak.shape == slight ? "" : source_text(peak));
}

ReportSummary::Table peak_table(const Report& report, const Report::Process& process) {
  const Peak& peak = process.peak.value();
  ReportSummary::Table table{
      .heading = report.processes.size() > 1
                     ? fmt::format("What was live at the peak of pid {}", process.pid)
                     : "What was live at the peak",
      .columns = {{"Size", true}, {"Share", true}, {"Error", true}, {"Where"}, {"Holder"}}};
  const std::uint64_t whole = std::max<std::uint64_t>(bytes_to_explain(peak), 1);
  for (const PeakPart& part : peak.parts) {
    if (part.live_bytes < whole / 200) break;
    table.rows.push_back({{format_bytes(part.live_bytes), share_of(part.live_bytes, whole),
                           is_rough(part) ? format_bytes(part.error_bytes.value_or(0)) : "",
                           part_text(part), part.holder.value_or("")}});
  }
  if (const std::uint64_t rest = whole - peak.live_bytes; rest >= whole / 5) {
    table.note = fmt::format(
        "Another {} of the rise is the allocator's overhead, or in no block that was sampled.",
        format_bytes(rest));
  }
  return table;
}

std::string earlier_peak_text(const Report::Process& process) {
  if (!process.memory || !process.memory->earlier_peak_bytes) return "";
  return fmt::format(
      "Before {} it had reached {} (VmHWM). That peak is unexplained: heapspy was not watching.",
      process.kind == ProcessKind::scanned ? "the scan" : "the attach",
      format_bytes(*process.memory->earlier_peak_bytes));
}

std::string step_for_peak(const Report& report, const Report::Process& process) {
  const Peak& peak = process.peak.value();
  const Report::Site* const site = largest_site_at_peak(report, process);
  if (site == nullptr || is_mostly_unsampled(peak)) {
    if (const OpaqueRuntime* const runtime = opaque_runtime_of(process))
      return runtime_advice(runtime->how_to_see_heap, process);
    return report.watch.exact || report.watch.sample_interval
               ? "The program may have an allocator of its own: name it with --alloc and --free."
               : "Watch again with --sample-interval 256k, since the budget may have had no "
                 "samples "
                 "left for it. If that shows no more, it went into older blocks or into an "
                 "allocator "
                 "of the program's own, which --alloc and --free can name.";
  }
  const PeakPart& part = peak.parts.front();
  std::string step = fmt::format(
      "Have {} keep less at one time: work in batches, or put a limit on {}.", part_text(part),
      part.holder ? "what goes into " + *part.holder : "what one request may take");
  if (part.holder || site->resident_bytes) return step;
  if (peak.scanned) {
    return step +
           " The scan did not find its holder in time. With --scan-stopped --max-pause 10s, the "
           "process is held still for that.";
  }
  // A scan takes a while, so it has to start on the way up.
  const std::uint64_t halfway =
      peak.resident_bytes - std::min(peak.resident_bytes, peak.rise_bytes / 2);
  return fmt::format("{} To see what holds it, watch with --scan-above {}M.", step, halfway >> 20);
}

}  // namespace heapspy
