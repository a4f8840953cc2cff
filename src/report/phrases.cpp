#include "report/phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

#include "base/text.h"
#include "report/frames.h"
#include "report/holder_phrases.h"
#include "report/pool_phrases.h"
#include "report/words.h"

namespace heapspy {
namespace {

// Its outer scopes go first, since the function's own name is at the end.
std::string fitted_name(std::string_view name, std::size_t width) {
  constexpr std::string_view gap = "...";
  if (name.size() <= width) return std::string(name);
  const std::size_t room = width - std::min(width, gap.size());
  // Python, Lua and Go join their scopes with dots.
  const std::string_view joint = name.find("::") != std::string_view::npos ? "::" : ".";
  if (const std::size_t scope = name.find(joint, name.size() - room);
      scope != std::string_view::npos)
    return fmt::format("{}{}", gap, name.substr(joint == "." ? scope + 1 : scope));
  if (const std::size_t scope = name.rfind(joint); scope != std::string_view::npos)
    name.remove_prefix(scope + joint.size());
  return name.size() <= width ? std::string(name) : shortened(std::string(name), room);
}

// "ns::f(std::map<int, int>&) const" becomes "ns::f". The file and line say which one is meant.
std::string brief_name(std::string_view function) {
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  constexpr std::string_view keyword = "operator";
  std::string name;
  int depth = 0;
  for (; !function.empty(); function.remove_prefix(1)) {
    if (function.starts_with(anonymous)) function.remove_prefix(anonymous.size());
    // The brackets in an operator's name enclose nothing.
    if (depth == 0 && function.starts_with(keyword)) {
      const std::size_t length =
          function.substr(keyword.size()).starts_with("()")
              ? keyword.size() + 2
              : std::min(function.find_first_not_of("<>=-", keyword.size()), function.size());
      name += function.substr(0, length);
      function.remove_prefix(length);
    }
    if (function.starts_with("::<")) function.remove_prefix(2);  // Rust's arguments.
    if (function.empty()) break;
    const char letter = function.front();
    // Go names a method as in "main.(*Store).Add".
    if (depth == 0 && letter == '(' && name.ends_with('.'))
      return fitted_name(name.append(function), 72);
    if (letter == '(' || (letter == '<' && !name.empty())) ++depth;
    if (depth == 0) name += letter;
    if (depth > 0 && (letter == ')' || letter == '>')) --depth;
    if (depth > 0 && function.starts_with("->")) function.remove_prefix(1);  // It closes nothing.
  }
  if (name.ends_with(" const")) name.resize(name.rfind(' '));
  return fitted_name(trim(name), 72);
}

std::string address_text(const Report::Frame& frame, bool in_full) {
  return frame.module ? fmt::format("{}+{:#x}", in_full ? *frame.module : base_name(*frame.module),
                                    frame.offset)
                      : fmt::format("{:#x}", frame.offset);
}

std::string share_text(std::uint64_t part, std::uint64_t whole) {
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  return part >= whole ? "any"
         : percent < 1 ? format_bytes(part)
                       : fmt::format("{:.0f}%", std::floor(percent));
}

std::string figures_text(const Report::Site& site) {
  if (site.older_address) {
    return fmt::format("It has taken {} more since the attach, from {:#x} on, and has room for {}",
                       format_bytes(site.resident()), *site.older_address,
                       format_bytes(site.live_bytes - std::min(site.live_bytes, site.resident())));
  }
  if (site.stack.empty() && site.counted)
    return fmt::format("It has grown by {} since the attach", format_bytes(site.live_bytes));
  std::string figures = fmt::format("{} live", format_bytes(site.live_bytes));
  if (site.live_bytes_low != site.live_bytes_high) {
    figures += fmt::format(" (95%: {} to {})", format_bytes(site.live_bytes_low),
                           format_bytes(site.live_bytes_high));
  }
  if (site.resident_bytes || site.touched_bytes)
    figures += fmt::format(", {} resident,", format_bytes(site.resident()));
  figures += fmt::format(" in {}, of {} allocated",
                         format_count(site.live_blocks, site.resident_bytes ? "mapping" : "block"),
                         format_bytes(site.allocated_bytes));
  if (site.oldest_age_seconds)
    figures += "; oldest " + format_duration(Seconds(*site.oldest_age_seconds));
  return figures;
}

}  // namespace

std::string quoted_word(const std::string& word, std::string_view special) {
  if (!word.empty() && word.find_first_of(special) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::string signed_bytes_text(double amount) {
  return (amount < 0 ? "" : "+") + format_bytes(amount);
}

std::string rate_text(double bytes_per_second) {
  return format_bytes(bytes_per_second) + "/s";
}

std::string shortened(std::string text, std::size_t width) {
  if (text.size() <= width) return text;
  while (width > 0 && (text[width] & 0xc0) == 0x80) --width;
  return text.substr(0, width) + "...";
}

std::string frame_name(const Report::Frame& frame, bool in_full) {
  if (!frame.function && frame.language)
    return fmt::format("{}:{}", base_name(frame.file.value_or("?")), frame.line.value_or(0));
  if (!frame.function) return address_text(frame, false);
  return in_full ? *frame.function : brief_name(*frame.function);
}

std::string frame_text(const Report::Frame& frame, bool in_full) {
  std::string source =
      frame.file ? std::string(in_full ? *frame.file : base_name(*frame.file)) : "";
  if (frame.file && frame.line) source += fmt::format(":{}", *frame.line);
  if (frame.language)
    return fmt::format("{} {} {}", frame.function.value_or("a function"),
                       frame.approximate ? "near" : "at", source);
  // A function that is hooked by its offset has that for a name.
  if (!frame.function || frame.function == address_text(frame, false))
    return address_text(frame, in_full) + (frame.file ? " at " + source : "");
  return fmt::format("{} {}{}", in_full ? *frame.function : brief_name(*frame.function),
                     frame.file ? "at " + source : "in " + address_text(frame, in_full),
                     frame.inlined.value_or(false) ? " (inlined)" : "");
}

std::string culprit_text(const Report& report, const Report::Site& site, bool in_full) {
  if (site.older_address)
    return site.resident_bytes ? "a mapping from before the attach"
                               : "a block from before the attach";
  if (site.stack.empty() && site.uncollected) return "cycles that await the garbage collector";
  if (site.stack.empty())
    return site.holder ? *site.holder + ", from an unknown line" : "an unknown place";
  const std::span frames = std::span(site.stack).subspan(blamed_frame(report, site));
  const Report::Frame& blamed = report.frames[frames.front()];
  const auto named = std::ranges::find_if(frames, [&](std::uint32_t index) {
    return report.frames[index].function && !is_in_system(report.frames[index]);
  });
  const std::string text = frame_text(blamed, in_full);
  if (site.held_by_python && site.holder) return fmt::format("{}, from {}", *site.holder, text);
  if (const auto call = library_call_of(report, site))
    return fmt::format("{}, {} {}", text, blamed.language ? "under" : "calling", brief_name(*call));
  return blamed.function || blamed.language || named == frames.end()
             ? text
             : fmt::format("{}, under {}", text, brief_name(*report.frames[*named].function));
}

std::string fitted_culprit_text(const Report& report, const Report::Site& site, std::size_t width) {
  std::string whole = culprit_text(report, site);
  if (whole.size() <= width || site.stack.empty()) return whole;
  Report::Frame frame = report.frames[site.stack[blamed_frame(report, site)]];
  frame.inlined.reset();
  if (std::string text = frame_text(frame); text.size() <= width) return text;
  std::string name = frame_name(frame, false);
  if (!frame.file || !frame.line) return frame.function ? fitted_name(name, width) : name;

  constexpr std::size_t shortest_name = 8;
  const std::string line = fmt::format(":{}", *frame.line);
  const std::string_view file = base_name(*frame.file);
  if (const std::string place = fmt::format(" at {}{}", file, line);
      frame.function && place.size() + shortest_name <= width)
    return fitted_name(name, width - place.size()) + place;
  const std::size_t room = width - std::min(width, line.size());
  return (file.size() <= room
              ? std::string(file)
              : shortened(std::string(file), room - std::min(room, std::size_t{3}))) +
         line;
}

std::string command_text(const Report::Process& process, std::size_t width) {
  std::vector<std::string> words = process.command;
  if (!words.empty() && words.front().find(' ') == std::string::npos)
    words.front() = std::string(base_name(words.front()));
  return shortened(std::string(trim(fmt::to_string(fmt::join(words, " ")))), width);
}

std::string process_text(const Report::Process& process) {
  return fmt::format("{} (pid {})", command_text(process), process.pid);
}

double peak_of(const Report::Site& site) {
  auto peak = static_cast<double>(site.live_bytes);
  for (const auto& [time, bytes] : site.history.value_or(Report::Curve()))
    peak = std::max(peak, bytes);
  return peak;
}

std::string title_text(const Report& report, const Report::Process& process) {
  constexpr std::array endings = {"", ", until it exited", ", until it started another program"};
  const std::string who = process_text(process);
  if (process.core) return who + ", from a core";
  if (process.kind == ProcessKind::scanned) return who + ", scanned";
  return fmt::format("{}, watched for {}{}", who,
                     format_duration(Seconds(process.seconds.value_or(report.watch.seconds))),
                     report.watch.in_progress ? " so far" : endings.at(raw(process.end)));
}

std::string death_text(const Report::Process& process) {
  if (!process.death) return "";
  const Report::Death& death = *process.death;
  const std::string text = fmt::format("Process {} was killed by {}", process.pid, death.name);
  if (death.in_stub)
    return text +
           " in heapspy's stub. That is a bug in heapspy: please report it, with this report.";
  if (!death.oom_killed) return text + ".";
  if (!*death.oom_killed) return text + ". The kernel has counted no kill for lack of memory.";
  const auto limit = process.memory ? process.memory->limit_bytes : std::nullopt;
  return fmt::format(
      "{}, from the kernel's OOM killer.{}", text,
      limit ? fmt::format(" The limit of its control group is {}.", format_bytes(*limit)) : "");
}

std::vector<std::string> site_sentences(const Report& report, const Report::Site& site) {
  std::vector sentences = {figures_text(site)};
  if (site.type && is_leak(site.verdict))
    sentences.push_back("Its blocks are of type " + shortened(*site.type, 200));
  if (site.pool)
    sentences.push_back("They are a pool's, and are cut into " + slots_text(*site.pool));
  if (site.runtime_heap) sentences.emplace_back("It is part of the runtime's own heap");
  if (site.filling) sentences.emplace_back("What grows is the part that has been written to");
  if (site.counted)
    sentences.emplace_back("The scan counted these: samples alone are too sparse here");
  if (site.tends_to_bytes)
    sentences.push_back("It is levelling off, towards about " + format_bytes(*site.tends_to_bytes));
  const auto is_its_exit = [&](const Report::Process& each) {
    return each.end == WatchEnd::exited && report.is_site_of(each, site);
  };
  if (site.verdict == Verdict::growing &&
      static_cast<double>(site.live_bytes) < peak_of(site) / 2 &&
      std::ranges::any_of(report.processes, is_its_exit)) {
    sentences.push_back(
        fmt::format("It grew to {}, and was freed only at exit", format_bytes(peak_of(site))));
  }
  if (site.lost_bytes > 0U) {
    const bool is_indirect = site.indirectly_lost_bytes.value_or(0) > *site.lost_bytes / 2;
    sentences.push_back(fmt::format(
        "{} to {} of it", is_indirect ? "Nothing but lost blocks points" : "Nothing points",
        share_text(*site.lost_bytes, site.live_bytes)));
  }
  if (site.older_lost_bytes) {
    sentences.push_back(fmt::format("{} like these ({}) had been lost before the watch",
                                    format_count(site.older_lost_blocks.value_or(0), "block"),
                                    format_bytes(*site.older_lost_bytes)));
  }
  if (site.cycle) sentences.push_back("It is kept by a cycle, through " + cycle_text(*site.cycle));
  if (site.recycled)
    sentences.emplace_back(
        "Python reuses such objects, so the line that keeps them may be another");
  if (site.uncollected) {
    sentences.emplace_back("It is in cycles that only await the garbage collector");
  } else if (site.holder && site.holder_type) {
    sentences.push_back(
        fmt::format("Held by {} ({})", *site.holder, shortened(*site.holder_type, 200)));
  } else if (site.held_by) {
    sentences.push_back(fmt::format("Held by {}", fmt::join(*site.held_by, " -> ")));
  }
  return sentences;
}

std::vector<std::string> holder_words(const Report::HolderPath& path) {
  std::vector words = {path.variable.value_or(root_words(path.root, path.thread.value_or(0)))};
  if (path.root == RootKind::other)
    words.front() += fmt::format(" at {:#x}", path.address.value_or(0));
  for (const auto& [type, size, chain] : path.steps) {
    words.push_back(fmt::format("{} of {}", type.value_or("heap block"), format_bytes(size)));
    if (chain > 1) words.back() += fmt::format(" (a chain of {})", format_count(chain, "block"));
  }
  return words;
}

std::string cost_text(const Report& report) {
  const Report::Watch& watch = report.watch;
  if (!report.processes.empty() &&
      std::ranges::all_of(report.processes,
                          [](const Report::Process& each) { return each.core.has_value(); }))
    return "Cost: none, since no process was touched.";
  if (report.is_only_a_scan())
    return fmt::format("Cost: longest pause {:.1f} ms.", watch.longest_pause_ms);
  const bool estimated = watch.dropped_events > 0 || watch.smallest_leak_bytes_per_second != 0.0;
  const std::string held =
      watch.held_seconds
          ? fmt::format(" and {} to attach and scan", format_duration(Seconds(*watch.held_seconds)))
          : "";
  const std::string curfew =
      watch.counted_share
          ? fmt::format(
                " Watching frees sets a floor of {:.2f}%. To come near that, busy code that kept "
                "no blocks was watched for only part of the time: {:.0f}% of all allocations.",
                watch.overhead_floor.value_or(0) * 100, *watch.counted_share * 100)
          : "";
  return fmt::format(
      "Cost: {:.2f}% overhead{}, longest pause {:.1f} ms, {} ({}, {} breakpoints).{}",
      watch.overhead * 100, held, watch.longest_pause_ms, format_count(watch.samples, "sample"),
      watch.exact || !estimated ? "all recorded" : "figures are estimates",
      word_for(watch.breakpoints), curfew);
}

}  // namespace heapspy
