#include "report/text_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "base/units.h"
#include "report/findings.h"
#include "report/words.h"

namespace heapspy {
namespace {

constexpr std::size_t line_width = 100;
constexpr std::size_t frames_past_blame = 8;

std::string bytes(std::uint64_t amount) {
  return format_bytes(static_cast<double>(amount));
}

std::string count(std::uint64_t amount, std::string_view noun) {
  return format_count(static_cast<double>(amount), noun);
}

std::string rate(double bytes_per_second) {
  return format_bytes(bytes_per_second) + "/s";
}

std::string shortened(std::string text, std::size_t width) {
  if (text.size() <= width) return text;
  while (width > 0 && (text[width] & 0xc0) == 0x80) --width;
  return text.substr(0, width) + "...";
}

// "ns::f(std::map<int, int>&) const" becomes "ns::f". The file and line say which one is meant.
std::string brief_name(std::string_view function) {
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  if (function.find("operator") != std::string_view::npos &&
      function.find("::operator()") == std::string_view::npos) {
    return shortened(std::string(function.substr(0, function.rfind('('))), 72);
  }
  std::string name;
  int depth = 0;
  for (; !function.empty(); function.remove_prefix(1)) {
    if (function.starts_with(anonymous)) function.remove_prefix(anonymous.size());
    if (function.empty()) break;
    const char letter = function.front();
    if (letter == '(' || (letter == '<' && !name.empty())) ++depth;
    if (depth == 0) name += letter;
    if (depth > 0 && (letter == ')' || letter == '>')) --depth;
  }
  if (name.ends_with(" const")) name.resize(name.rfind(' '));
  return shortened(name, 72);
}

class TextWriter {
 public:
  TextWriter(const Report& report, const TextOptions& options, const Writer& write)
      : report_(report), options_(options), write_(write) {}

  void write() {
    for (const Report::Process& process : report_.processes) headline(process);
    findings();
    other_sites();
    blind_spots();
    cost();
  }

 private:
  // Every line passes through here, so nothing from the target can control the terminal.
  template <typename... Values>
  void line(fmt::format_string<Values...> format, Values&&... values) {
    write_(printable(fmt::format(format, std::forward<Values>(values)...)) + "\n");
  }

  void paragraph(std::string_view lead, std::string_view text) {
    std::string indent(lead);
    while (!text.empty()) {
      const std::size_t room = line_width - indent.size();
      std::size_t end = text.size() <= room ? text.size() : text.rfind(' ', room);
      if (end == std::string_view::npos) end = std::min(text.find(' '), text.size());
      line("{}{}", indent, text.substr(0, end));
      text.remove_prefix(std::min(end + 1, text.size()));
      indent.assign(indent.size(), ' ');
    }
  }

  std::size_t limit(std::size_t available) const {
    return options_.verbose ? available : std::min(available, options_.top);
  }

  std::string_view path(std::string_view full) const {
    return options_.verbose ? full : base_name(full);
  }

  std::string address_of(const Report::Frame& frame) const {
    return frame.module ? fmt::format("{}+{:#x}", path(*frame.module), frame.offset)
                        : fmt::format("{:#x}", frame.offset);
  }

  std::string describe(const Report::Frame& frame) const {
    std::string source = frame.file ? std::string(path(*frame.file)) : "";
    if (frame.file && frame.line) source += fmt::format(":{}", *frame.line);
    if (!frame.function) return address_of(frame) + (frame.file ? " at " + source : "");
    return fmt::format("{} {}{}", options_.verbose ? *frame.function : brief_name(*frame.function),
                       frame.file ? "at " + source : "in " + address_of(frame),
                       frame.inlined.value_or(false) ? " (inlined)" : "");
  }

  std::string culprit(const Report::Site& site) const {
    if (site.stack.empty()) return "an unknown place";
    return describe(report_.frames[site.stack[blamed_frame(report_, site)]]) +
           (report_.processes.size() > 1 ? fmt::format(", pid {}", site.pid) : "");
  }

  std::string explain(const Report::Process& process) const {
    double leaking = 0;
    bool saw_any = false;
    for (const Report::Site& site : report_.sites) {
      saw_any |= site.pid == process.pid;
      if (site.pid == process.pid && is_leak(site.verdict)) leaking += site.resident_growth();
    }
    const double growth = process.memory ? process.memory->growth_bytes_per_second : 0;
    switch (process.diagnosis) {
      case Diagnosis::leak:
        return fmt::format("Leak: memory is being lost at {}.", rate(leaking));
      case Diagnosis::growth:
        return fmt::format("Growth: blocks pile up at {}, and are not being freed.", rate(leaking));
      case Diagnosis::fragmentation:
        return "Fragmentation: the growth is free memory that the allocator keeps.";
      case Diagnosis::unexplained:
        return fmt::format(
            "Unexplained growth: the process grows by {}, and the blocks that were watched account "
            "for {} of it. It may have an allocator of its own, or the heap may be fragmenting.",
            rate(growth), leaking > 0 ? "only " + rate(leaking) : "none");
      case Diagnosis::steady:
        return "Steady: nothing that was watched keeps growing.";
      case Diagnosis::undecided:
        break;
    }
    return saw_any ? "Undecided: there is too little evidence. Watch for longer."
                   : "Undecided: no allocation was seen. Watch while the process is at work.";
  }

  void headline(const Report::Process& process) {
    constexpr std::array endings = {"", ", until it exited", ", until it started another program"};
    line("{} (pid {}), watched for {}{}",
         shortened(fmt::to_string(fmt::join(process.command, " ")), 60), process.pid,
         format_duration(Seconds(process.seconds.value_or(report_.watch.seconds))),
         endings.at(raw(process.end)));
    paragraph("", explain(process));
    if (process.memory) {
      line("Resident memory went from {} to {}.", bytes(process.memory->resident_bytes_start),
           bytes(process.memory->resident_bytes_end));
    }
    line("");
  }

  void site_in_full(const Report::Site& site) {
    std::string figures = fmt::format("{} live", bytes(site.live_bytes));
    if (site.live_bytes_low != site.live_bytes_high) {
      figures +=
          fmt::format(" (95%: {} to {})", bytes(site.live_bytes_low), bytes(site.live_bytes_high));
    }
    if (site.resident_bytes) figures += fmt::format(", {} resident,", bytes(*site.resident_bytes));
    figures += fmt::format(" in {}, of {} allocated",
                           count(site.live_blocks, site.resident_bytes ? "mapping" : "block"),
                           bytes(site.allocated_bytes));
    if (site.oldest_age_seconds) {
      figures += "; oldest " + format_duration(Seconds(*site.oldest_age_seconds));
    }
    line("    {}", figures);

    const std::size_t blamed = blamed_frame(report_, site);
    std::size_t shown = site.stack.size();
    if (!options_.verbose) {
      const auto main = std::ranges::find(
          site.stack, "main", [&](std::uint32_t frame) { return report_.frames[frame].function; });
      if (main != site.stack.end()) shown = main - site.stack.begin() + 1;
    }
    const std::size_t hidden =
        options_.verbose ? 0 : shown - std::min(shown, blamed + 1 + frames_past_blame);
    for (std::size_t depth = 0; depth + hidden < shown; ++depth) {
      const Report::Frame& frame = report_.frames[site.stack[depth]];
      // The standard library's inlined layers say nothing about the bug.
      if (!options_.verbose && depth < blamed && frame.inlined) continue;
      line("    {} {}", depth == blamed ? '>' : ' ', describe(frame));
    }
    if (hidden > 0) line("      ... {}", count(hidden, "more frame"));
    if (!site.stack_complete) line("      (the stack could not be followed further)");
  }

  void findings() {
    const std::size_t shown = limit(report_.findings.size());
    for (std::size_t index = 0; index < shown; ++index) {
      const Report::Finding& finding = report_.findings[index];
      line("#{}  {}  {}  {}", index + 1, word_for(finding.verdict),
           rate(finding.growth_bytes_per_second), culprit(report_.sites[finding.sites.front()]));
      const std::size_t stacks = options_.verbose ? finding.sites.size() : 1;
      if (stacks < finding.sites.size()) {
        line("    {} live from {}, of which the worst:", bytes(finding.live_bytes),
             count(finding.sites.size(), "stack"));
      }
      for (std::size_t stack = 0; stack < stacks; ++stack) {
        site_in_full(report_.sites[finding.sites[stack]]);
      }
      line("");
    }
    if (shown < report_.findings.size()) {
      line("... and {} (-v shows everything)",
           count(report_.findings.size() - shown, "more finding"));
      line("");
    }
  }

  void other_sites() {
    std::vector<const Report::Site*> sites;
    for (const Report::Site& site : report_.sites) {
      const bool holds_memory = site.verdict != Verdict::transient && site.live_bytes > 0;
      if (!is_leak(site.verdict) && (options_.verbose || holds_memory)) sites.push_back(&site);
    }
    const std::size_t shown = limit(sites.size());
    if (shown == 0) return;
    line("{}", options_.verbose ? "Other sites" : "Holding memory, but not shown to grow");
    for (const Report::Site* site : std::span(sites).first(shown)) {
      line("  {:<9} {:>9}  {}", word_for(site->verdict),
           bytes(site->resident_bytes.value_or(site->live_bytes)), culprit(*site));
      if (options_.verbose) site_in_full(*site);
    }
    if (shown < sites.size()) line("  ... and {}", count(sites.size() - shown, "more site"));
    line("");
  }

  void blind_spots() {
    const Report::Watch& watch = report_.watch;
    line("Blind spots");
    for (const std::string& warning : report_.warnings) paragraph("  - ", warning);
    std::string allocators;
    for (const Report::Process& process : report_.processes) {
      if (allocators.find(process.allocator) != std::string::npos) continue;
      allocators += (allocators.empty() ? "" : ", ") + process.allocator;
    }
    paragraph("  - ", fmt::format("Only what was allocated during the watch, through {}, was seen.",
                                  allocators));
    if (watch.smallest_leak_blocks && watch.smallest_leak_bytes_per_second) {
      const std::string few = count(*watch.smallest_leak_blocks, "block");
      const std::string slow = rate(*watch.smallest_leak_bytes_per_second);
      paragraph("  - ",
                *watch.smallest_leak_bytes_per_second == 0
                    ? fmt::format("A steady leak of fewer than {} would not have shown.", few)
                : watch.sample_interval
                    ? fmt::format("A steady leak of under {} may not have shown.", slow)
                    : fmt::format("A steady leak may not have shown if it was under {} on a "
                                  "quiet code path, or under {} on the busiest.",
                                  few, slow));
    }
    line("");
  }

  void cost() {
    const Report::Watch& watch = report_.watch;
    const bool restored =
        std::ranges::any_of(
            report_.processes,
            [](const Report::Process& process) { return process.restored == true; }) &&
        std::ranges::none_of(report_.processes, [](const Report::Process& process) {
          return process.restored == false;
        });
    const bool estimated = watch.dropped_events > 0 || watch.smallest_leak_bytes_per_second != 0.0;
    line("Cost: {:.2f}% overhead, longest pause {:.1f} ms, {} ({}, {} breakpoints).",
         watch.overhead * 100, watch.longest_pause_ms, count(watch.samples, "sample"),
         watch.exact || !estimated ? "all recorded" : "figures are estimates",
         word_for(watch.breakpoints));
    if (restored) line("The detach was verified: code and mappings are as they were.");
  }

  const Report& report_;
  const TextOptions& options_;
  const Writer& write_;
};

}  // namespace

void write_text(const Report& report, const TextOptions& options, const Writer& write) {
  TextWriter(report, options, write).write();
}

}  // namespace heapspy
