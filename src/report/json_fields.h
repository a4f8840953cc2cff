#pragma once

// The JSON name of each field, listed once for both reading and writing. An optional field is
// absent when it is empty. A site's stack is handled apart, since frames are shared in memory.

#include <concepts>
#include <string_view>
#include <type_traits>

#include "report/report.h"

namespace heapspy {

inline constexpr std::string_view json_format_name = "heapspy-report";
inline constexpr std::uint64_t json_format_version = 1;

template <typename Value, typename Part>
concept Is = std::same_as<std::remove_const_t<Value>, Part>;

void for_each_field(Is<Report::Watch> auto& watch, const auto& field) {
  field("seconds", watch.seconds);
  field("breakpoints", watch.breakpoints);
  field("exact", watch.exact);
  field("samples", watch.samples);
  field("dropped_events", watch.dropped_events);
  field("overhead", watch.overhead);
  field("longest_pause_ms", watch.longest_pause_ms);
  field("sampling_overhead", watch.sampling_overhead);
  field("seed", watch.seed);
  field("sample_interval", watch.sample_interval);
  field("min_age_seconds", watch.min_age_seconds);
  field("smallest_leak_bytes_per_second", watch.smallest_leak_bytes_per_second);
  field("smallest_leak_blocks", watch.smallest_leak_blocks);
}

void for_each_field(Is<Report::Memory> auto& memory, const auto& field) {
  field("resident_bytes_start", memory.resident_bytes_start);
  field("resident_bytes_end", memory.resident_bytes_end);
  field("growth_bytes_per_second", memory.growth_bytes_per_second);
  field("history", memory.history);
}

void for_each_field(Is<Report::Process> auto& process, const auto& field) {
  field("pid", process.pid);
  field("command", process.command);
  field("allocator", process.allocator);
  field("end", process.end);
  field("diagnosis", process.diagnosis);
  field("seconds", process.seconds);
  field("restored", process.restored);
  field("memory", process.memory);
}

void for_each_field(Is<Report::Frame> auto& frame, const auto& field) {
  field("function", frame.function);
  field("symbol", frame.symbol);
  field("file", frame.file);
  field("line", frame.line);
  field("inlined", frame.inlined);
  field("module", frame.module);
  field("offset", frame.offset);
  field("build_id", frame.build_id);
}

void for_each_field(Is<Report::Site> auto& site, const auto& field) {
  field("pid", site.pid);
  field("verdict", site.verdict);
  field("suppressed", site.suppressed);
  field("live_bytes", site.live_bytes);
  field("live_bytes_low", site.live_bytes_low);
  field("live_bytes_high", site.live_bytes_high);
  field("live_blocks", site.live_blocks);
  field("allocated_bytes", site.allocated_bytes);
  field("allocated_blocks", site.allocated_blocks);
  field("growth_bytes_per_second", site.growth_bytes_per_second);
  field("resident_bytes", site.resident_bytes);
  field("samples", site.samples);
  field("suspect_bytes", site.suspect_bytes);
  field("unknown_bytes", site.unknown_bytes);
  field("oldest_age_seconds", site.oldest_age_seconds);
  field("mean_age_seconds", site.mean_age_seconds);
  field("history", site.history);
  field("stack_complete", site.stack_complete);
}

void for_each_field(Is<Report::Finding> auto& finding, const auto& field) {
  field("verdict", finding.verdict);
  field("function", finding.function);
  field("file", finding.file);
  field("line", finding.line);
  field("sites", finding.sites);
  field("live_bytes", finding.live_bytes);
  field("growth_bytes_per_second", finding.growth_bytes_per_second);
}

template <typename Value>
inline constexpr bool is_optional = false;
template <typename Value>
inline constexpr bool is_optional<std::optional<Value>> = true;

template <typename Value>
concept List = !std::same_as<Value, std::string> && requires(Value list) { list.begin(); };

}  // namespace heapspy
