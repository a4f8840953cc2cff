#pragma once

// The JSON name of each field, listed once for both reading and writing. An optional field is
// absent when it is empty.

#include <concepts>
#include <functional>
#include <string>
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

void for_each_field(Is<Report::FunctionCalls> auto& calls, const auto& field) {
  field("function", calls.function);
  field("allocated", calls.allocated);
  field("freed", calls.freed);
}

void for_each_field(Is<Report::SizeRow> auto& row, const auto& field) {
  field("size", row.size);
  field("largest_size", row.largest_size);
  field("allocated", row.allocated);
  field("freed", row.freed);
  field("live_bytes", row.live_bytes);
  field("functions", row.functions);
}

void for_each_field(Is<Report::Failures> auto& failures, const auto& field) {
  field("size", failures.size);
  field("largest_size", failures.largest_size);
  field("function", failures.function);
  field("calls", failures.calls);
}

void for_each_field(Is<Report::Stats> auto& stats, const auto& field) {
  field("estimated", stats.estimated);
  field("allocated_bytes", stats.allocated_bytes);
  field("zeroed_bytes", stats.zeroed_bytes);
  field("freed_bytes", stats.freed_bytes);
  field("live_bytes", stats.live_bytes);
  field("failed_allocations", stats.failed_allocations);
  field("sizes", stats.sizes);
  field("failures", stats.failures);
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
  field("stats", process.stats);
}

void for_each_field(Is<Report::Frame> auto& frame, const auto& field) {
  field("function", frame.function);
  field("symbol", frame.symbol);
  field("file", frame.file);
  field("line", frame.line);
  field("inlined", frame.inlined);
  field("language", frame.language);
  field("approximate", frame.approximate);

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

void for_each_field(Is<Report::FreedAt> auto& place, const auto& field) {
  field("blocks", place.blocks);
  field("mean_lifetime_seconds", place.mean_lifetime_seconds);
  field("stack", place.stack);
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
  field("garbage_collected", site.garbage_collected);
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
  field("freed_at", site.freed_at);
  field("stack_complete", site.stack_complete);
  field("stack", site.stack);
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

void for_each_field(Is<Report::Error> auto& error, const auto& field) {
  field("kind", error.kind);
  field("pid", error.pid);
  field("times", error.times);
  field("allocated_at", error.allocated_at);
  field("freed_at", error.freed_at);
  field("stack", error.stack);
}

void for_each_field(Is<Report::ReferenceEvent> auto& event, const auto& field) {
  field("change", event.change);
  field("count", event.count);
  field("stack", event.stack);
}

void for_each_field(Is<Report::Reference> auto& reference, const auto& field) {
  field("object", reference.object);
  field("pid", reference.pid);
  field("balance", reference.balance);
  field("type", reference.type);
  field("older_than_attach", reference.older_than_attach);
  field("group", reference.group);
  field("omitted_events", reference.omitted_events);
  field("omitted_after", reference.omitted_after);
  field("events", reference.events);
}

void for_each_field(Is<Report::ReferenceGroup> auto& group, const auto& field) {
  field("objects", group.objects);
  field("older_objects", group.older_objects);
  field("missing_puts", group.missing_puts);
  field("estimated", group.estimated);
  field("type", group.type);
  field("blamed_frame", group.blamed_frame);
  field("stack", group.stack);
}

// Those that follow the sites.
void for_each_later_field(Is<Report> auto& report, const auto& field) {
  field("warnings", report.warnings);
  field("modules", report.modules);
  field("suppressions", report.suppressions);
  field("comparison", report.comparison);
  field("errors", report.errors);
  field("reference_groups", report.reference_groups);
  field("references", report.references);
}

template <typename Value>
inline constexpr bool is_optional = false;
template <typename Value>
inline constexpr bool is_optional<std::optional<Value>> = true;

template <typename Value>
concept List = !std::same_as<Value, std::string> && requires(Value list) { list.begin(); };

// Visits every stack inside a part of a report.
template <typename Value>
void for_each_stack(Value& value, const std::function<void(Report::Stack&)>& visit) {
  const auto descend = [&](const char* /*name*/, auto& field) { for_each_stack(field, visit); };
  if constexpr (std::same_as<Value, Report::Stack>) {
    visit(value);
  } else if constexpr (std::same_as<Value, Report>) {
    for_each_stack(value.sites, visit);
    for_each_later_field(value, descend);
  } else if constexpr (is_optional<Value>) {
    if (value) for_each_stack(*value, visit);
  } else if constexpr (List<Value>) {
    for (auto& item : value) for_each_stack(item, visit);
  } else if constexpr (std::is_class_v<Value> && !std::same_as<Value, std::string>) {
    for_each_field(value, descend);
  }
}

}  // namespace heapspy
