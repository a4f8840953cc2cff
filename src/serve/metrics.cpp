#include "serve/metrics.h"

#include <fmt/format.h>
#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "report/phrases.h"
#include "report/words.h"

namespace heapspy {
namespace {

constexpr std::size_t most_findings = 20;
constexpr std::size_t most_processes = 20;

std::string label(std::string_view name, std::string value) {
  constexpr std::size_t longest = 200;
  std::string escaped;
  for (const char letter : printable(shortened(std::move(value), longest))) {
    if (letter == '\\' || letter == '"') escaped += '\\';
    escaped += letter;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

// Values that have the same labels are added up, since Prometheus would reject the second.
class Metric {
 public:
  Metric(std::string_view name, std::string_view help) : name_(name), help_(help) {}

  Metric& add(const std::string& labels, auto value) {
    values_[labels] += static_cast<double>(value);
    return *this;
  }

  void write_to(const Writer& write) const {
    write(fmt::format("# HELP heapspy_{0} {1}\n# TYPE heapspy_{0} {2}\n", name_, help_,
                      name_.ends_with("_total") ? "counter" : "gauge"));
    for (const auto& [labels, value] : values_)
      write(
          fmt::format("heapspy_{}{} {}\n", name_, labels.empty() ? "" : "{" + labels + "}", value));
  }

 private:
  std::string_view name_;
  std::string_view help_;
  std::map<std::string, double> values_;
};

void write_watch_metrics(const Report& report, const Writer& write) {
  const auto single = [&](std::string_view name, std::string_view help, auto value) {
    Metric(name, help).add("", value).write_to(write);
  };
  single("watch_seconds", "How long the watch has lasted.", report.watch.seconds);
  single("samples_total", "Allocations that were sampled.", report.watch.samples);
  single("dropped_events_total", "Events that heapspy missed.", report.watch.dropped_events);
  single("overhead_ratio", "The share of its time that the process has lost to heapspy.",
         report.watch.overhead);
  single("processes", "Processes that are or were watched.", report.processes.size());
  single("findings", "Leaks that are not suppressed.", report.findings.size());

  Metric live("live_bytes", "Bytes allocated during the watch and not freed, by verdict.");
  for (const std::string_view verdict : words_for(Verdict{}))
    live.add(label("verdict", std::string(verdict)), 0);
  for (const Report::Site& site : report.sites) {
    if (!site.suppressed)
      live.add(label("verdict", std::string(word_for(site.verdict))), site.live_bytes);
  }
  live.write_to(write);
}

void write_finding_metrics(const Report& report, const Writer& write) {
  Metric bytes("finding_live_bytes", "Bytes that a leak holds in memory.");
  Metric rate("finding_growth_bytes_per_second", "How fast a leak takes up memory.");
  for (const Report::Finding& finding :
       std::span(report.findings).first(std::min(most_findings, report.findings.size()))) {
    const std::string labels =
        fmt::format("{},{},{}", label("function", finding.function.value_or("")),
                    label("file", finding.file.value_or("")),
                    label("line", finding.line ? std::to_string(*finding.line) : ""));
    for (const std::size_t index : finding.sites) {
      const Report::Site& site = report.sites[index];
      bytes.add(labels, site.resident());
      rate.add(labels, site.resident_growth());
    }
  }
  bytes.write_to(write);
  rate.write_to(write);
}

void write_process_metrics(const Report& report, const Writer& write) {
  std::multimap<std::uint64_t, const Report::Process*, std::greater<>> largest_first;
  for (const Report::Process& process : report.processes) {
    if (process.memory && process.end == WatchEnd::detached)
      largest_first.emplace(process.memory->resident_bytes_end, &process);
  }
  while (largest_first.size() > most_processes) largest_first.erase(std::prev(largest_first.end()));

  Metric resident("process_resident_bytes", "Resident memory, without heapspy's own.");
  Metric peak("process_peak_resident_bytes", "The most that it has had during the watch.");
  Metric lost("process_lost_bytes",
              "Bytes that nothing pointed to at the latest scan, however old.");
  Metric time_left("process_time_to_limit_seconds",
                   "How long until it reaches its control group's memory limit, if it is growing.");
  for (const auto& [size, process] : largest_first) {
    const std::string labels = fmt::format(
        "{},{}", label("pid", std::to_string(process->pid)),
        label("program",
              process->command.empty() ? "" : std::string(base_name(process->command.front()))));
    resident.add(labels, size);
    if (process->peak) peak.add(labels, process->peak->resident_bytes);
    if (process->scan) lost.add(labels, process->scan->lost_bytes);
    if (process->memory->seconds_to_limit)
      time_left.add(labels, *process->memory->seconds_to_limit);
  }
  resident.write_to(write);
  peak.write_to(write);
  lost.write_to(write);
  time_left.write_to(write);
}

}  // namespace

void write_metrics(const Report& report, const Writer& write) {
  write_watch_metrics(report, write);
  write_finding_metrics(report, write);
  write_process_metrics(report, write);
}

}  // namespace heapspy
