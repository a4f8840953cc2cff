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
  field("in_progress", watch.in_progress);
  field("sampling_overhead", watch.sampling_overhead);
  field("seed", watch.seed);
  field("sample_interval", watch.sample_interval);
  field("min_age_seconds", watch.min_age_seconds);
  field("smallest_leak_bytes_per_second", watch.smallest_leak_bytes_per_second);
  field("smallest_leak_blocks", watch.smallest_leak_blocks);
}

void for_each_field(Is<Report::Resident> auto& resident, const auto& field) {
  field("heap_bytes", resident.heap_bytes);
  field("allocator_free_bytes", resident.allocator_free_bytes);
  field("anonymous_bytes", resident.anonymous_bytes);
  field("stack_bytes", resident.stack_bytes);
  field("file_bytes", resident.file_bytes);
}

void for_each_field(Is<Report::Growth> auto& growth, const auto& field) {
  field("site_bytes", growth.site_bytes);
  field("allocator_free_bytes", growth.allocator_free_bytes);
  field("mapping_bytes", growth.mapping_bytes);
  field("file_bytes", growth.file_bytes);
  field("stack_bytes", growth.stack_bytes);
  field("unexplained_bytes", growth.unexplained_bytes);
}

void for_each_field(Is<Report::LostGroup> auto& group, const auto& field) {
  field("size", group.size);
  field("type", group.type);
  field("blocks", group.blocks);
  field("indirect_blocks", group.indirect_blocks);
  field("contents", group.contents);
}

void for_each_field(Is<Report::Scan> auto& scan, const auto& field) {
  field("lost_bytes", scan.lost_bytes);
  field("lost_blocks", scan.lost_blocks);
  field("in_use_bytes", scan.in_use_bytes);
  field("allocator_free_bytes", scan.allocator_free_bytes);
  field("whole_heap", scan.whole_heap);
  field("indirectly_lost_bytes", scan.indirectly_lost_bytes);
  field("in_use_blocks", scan.in_use_blocks);
  field("lost_groups", scan.lost_groups);
}

void for_each_field(Is<Report::Memory> auto& memory, const auto& field) {
  field("resident_bytes_start", memory.resident_bytes_start);
  field("resident_bytes_end", memory.resident_bytes_end);
  field("growth_bytes_per_second", memory.growth_bytes_per_second);
  field("history", memory.history);
  field("resident", memory.resident);
  field("growth", memory.growth);
  field("limit_bytes", memory.limit_bytes);
  field("seconds_to_limit", memory.seconds_to_limit);
}

void for_each_field(Is<Report::Process> auto& process, const auto& field) {
  field("pid", process.pid);
  field("command", process.command);
  field("allocator", process.allocator);
  field("end", process.end);
  field("diagnosis", process.diagnosis);
  field("seconds", process.seconds);
  field("restored", process.restored);
  field("wait_seconds", process.wait_seconds);
  field("memory", process.memory);
  field("scan", process.scan);
}

void for_each_field(Is<Report::Frame> auto& frame, const auto& field) {
  field("function", frame.function);
  field("symbol", frame.symbol);
  field("file", frame.file);
  field("line", frame.line);
  field("inlined", frame.inlined);
  field("module", frame.module);
  field("offset", frame.offset);
  field("source", frame.source);
  field("build_id", frame.build_id);
}

void for_each_field(Is<Report::Before> auto& before, const auto& field) {
  field("verdict", before.verdict);
  field("live_bytes", before.live_bytes);
  field("growth_bytes_per_second", before.growth_bytes_per_second);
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
  field("lost_bytes", site.lost_bytes);
  field("indirectly_lost_bytes", site.indirectly_lost_bytes);
  field("older_lost_bytes", site.older_lost_bytes);
  field("older_lost_blocks", site.older_lost_blocks);
  field("pinned_bytes", site.pinned_bytes);
  field("structure", site.structure);
  field("held_by", site.held_by);
  field("blamed_frame", site.blamed_frame);
  field("leaks_in", site.leaks_in);
  field("before", site.before);
  field("stack_complete", site.stack_complete);
}

void for_each_field(Is<Report::Finding> auto& finding, const auto& field) {
  field("verdict", finding.verdict);
  field("function", finding.function);
  field("file", finding.file);
  field("line", finding.line);
  field("sites", finding.sites);
  field("processes", finding.processes);
  field("live_bytes", finding.live_bytes);
  field("growth_bytes_per_second", finding.growth_bytes_per_second);
  field("change", finding.change);
  field("before", finding.before);
}

void for_each_field(Is<Report::Module> auto& module, const auto& field) {
  field("path", module.path);
  field("build_id", module.build_id);
}

void for_each_field(Is<Report::Suppression> auto& suppression, const auto& field) {
  field("rule", suppression.rule);
  field("file", suppression.file);
  field("line", suppression.line);
  field("sites", suppression.sites);
  field("leaking_sites", suppression.leaking_sites);
  field("live_bytes", suppression.live_bytes);
}

void for_each_field(Is<Report::Comparison> auto& comparison, const auto& field) {
  field("live_bytes_before", comparison.live_bytes_before);
  field("by_bytes", comparison.by_bytes);
  field("fixed", comparison.fixed);
}

// Those that follow the sites.
void for_each_later_field(Is<Report> auto& report, const auto& field) {
  field("warnings", report.warnings);
  field("modules", report.modules);
  field("suppressions", report.suppressions);
  field("comparison", report.comparison);
}

template <typename Value>
inline constexpr bool is_optional = false;
template <typename Value>
inline constexpr bool is_optional<std::optional<Value>> = true;

template <typename Value>
concept List = !std::same_as<Value, std::string> && requires(Value list) { list.begin(); };

}  // namespace heapspy
