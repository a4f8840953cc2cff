#pragma once

// The fields of each part of a report, listed once for reading, writing and merging. A field's JSON
// name is its member's. An optional one is absent when it is empty.

#include <concepts>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "report/report.h"

namespace heapspy {

inline constexpr std::string_view json_format_name = "heapspy-report";
inline constexpr std::uint64_t json_format_version = 1;

// What becomes of a field when two watches, or two equal sites, are added up.
enum class Merge : std::uint8_t { first, first_known, sum, largest, smallest, appended, dropped };

enum class Presence : std::uint8_t {
  always,
  if_set,     // It is absent when it is 0 or empty.
  inferable,  // Older reports lack it, and it is inferred when they are read.
};

template <typename Part, typename Member>
struct JsonField {
  const char* name;
  Member Part::* member;
  Merge merge = Merge::first;
  Presence presence = Presence::always;
};

constexpr auto if_set(auto field) {
  field.presence = Presence::if_set;
  return field;
}
constexpr auto inferable(auto field) {
  field.presence = Presence::inferable;
  return field;
}

// PART defines for_each_field(part, visit), which visits each of its JsonFields.
#define PART(Type, ...)                                                \
  void for_each_field(const Type& /*part*/, const auto& visit) {       \
    using Part = Type;                                                 \
    [&](const auto&... fields) { (visit(fields), ...); }(__VA_ARGS__); \
  }
#define FIELD(name, ...)                                \
  JsonField<Part, decltype(Part::name)> {               \
    #name, &Part::name __VA_OPT__(, Merge::__VA_ARGS__) \
  }

PART(Report::Watch, FIELD(seconds, largest), FIELD(breakpoints), FIELD(exact, smallest),
     FIELD(samples, sum), FIELD(dropped_events, sum), FIELD(overhead, largest),
     FIELD(longest_pause_ms, largest), FIELD(in_progress, largest),
     FIELD(sampling_overhead, largest), FIELD(seed), FIELD(sample_interval), FIELD(min_age_seconds),
     FIELD(smallest_leak_bytes_per_second, largest), FIELD(smallest_leak_blocks),
     FIELD(held_seconds, sum), FIELD(overhead_floor, largest), FIELD(counted_share, smallest))
PART(Report::Resident, FIELD(heap_bytes), FIELD(allocator_free_bytes), FIELD(anonymous_bytes),
     FIELD(stack_bytes), FIELD(file_bytes), FIELD(shared_bytes))
PART(Report::Growth, FIELD(site_bytes), FIELD(allocator_free_bytes), FIELD(mapping_bytes),
     FIELD(file_bytes), FIELD(stack_bytes), FIELD(unexplained_bytes), FIELD(shared_bytes),
     FIELD(copied_bytes))
PART(Report::LostGroup, FIELD(size), FIELD(type), FIELD(blocks), FIELD(indirect_blocks),
     FIELD(contents))
PART(Report::Module, FIELD(path), FIELD(build_id))
PART(TypeCount, FIELD(name), FIELD(blocks), FIELD(bytes), FIELD(inferred))
PART(UntypedCount, FIELD(size), FIELD(text), FIELD(blocks), FIELD(bytes), FIELD(likely_site),
     FIELD(stride))
PART(HolderUser, FIELD(path), FIELD(entries))
PART(HolderElement, FIELD(address), FIELD(type), FIELD(retained_bytes), FIELD(key), FIELD(path),
     FIELD(shared_with))
PART(HolderPart, FIELD(path), FIELD(type), FIELD(blocks), FIELD(bytes), FIELD(certain),
     if_set(FIELD(depth)), FIELD(address))
PART(Holder, FIELD(path), FIELD(type), FIELD(blocks), FIELD(retained_bytes), FIELD(certain),
     FIELD(reachable_bytes), FIELD(entries), FIELD(shared_bytes), FIELD(shared_with),
     if_set(FIELD(contents)), FIELD(named), FIELD(element_type), if_set(FIELD(used_by)),
     FIELD(branch), FIELD(largest), FIELD(parts), FIELD(types), FIELD(proportional_bytes))
PART(HolderBranch, FIELD(parent), FIELD(name), FIELD(type), FIELD(blocks), FIELD(bytes),
     FIELD(path), FIELD(id), FIELD(module), FIELD(build_id), FIELD(address),
     FIELD(proportional_bytes))
PART(OpaqueField, FIELD(field), FIELD(type), FIELD(bytes))
PART(LostCycle, FIELD(fields))
PART(InspectedType, FIELD(name), FIELD(blocks), FIELD(bytes), FIELD(inferred), FIELD(lost_blocks),
     FIELD(lost_bytes), FIELD(holders), FIELD(largest))
PART(BlockStep, FIELD(path), FIELD(address), FIELD(type), FIELD(basis), FIELD(key))
PART(BlockPointer, FIELD(path), FIELD(basis), FIELD(count), FIELD(address), FIELD(lost))
PART(InspectedBlock, FIELD(address), FIELD(type), FIELD(inferred), FIELD(size), FIELD(offset),
     FIELD(retained_bytes), FIELD(state), FIELD(holder), FIELD(steps), FIELD(other_pointers),
     FIELD(element), FIELD(holds), FIELD(contents))
PART(Report::Scan, FIELD(lost_bytes), FIELD(lost_blocks), FIELD(in_use_bytes),
     FIELD(allocator_free_bytes), FIELD(whole_heap), FIELD(indirectly_lost_bytes),
     FIELD(in_use_blocks), FIELD(lost_groups), FIELD(stopped), FIELD(unchecked_bytes),
     FIELD(unchecked_blocks), FIELD(typed_bytes), FIELD(types), FIELD(untyped), FIELD(holders),
     FIELD(holder_tree), FIELD(opaque_fields), FIELD(lost_cycles), FIELD(untyped_module),
     FIELD(labels), FIELD(inspected_type), FIELD(inspected_block), FIELD(proportional_bytes),
     FIELD(proportional_lost_bytes))
PART(CopiedContents, FIELD(holders), FIELD(types), FIELD(by_reference_counts), FIELD(by_collector))
PART(Report::Copying, FIELD(still_shared_bytes), FIELD(bytes_per_second), FIELD(contents))
PART(Report::Memory, FIELD(resident_bytes_start), FIELD(resident_bytes_end),
     FIELD(growth_bytes_per_second), FIELD(history), FIELD(resident), FIELD(growth),
     FIELD(limit_bytes), FIELD(seconds_to_limit), FIELD(earlier_peak_bytes),
     FIELD(proportional_bytes), FIELD(copying))
PART(PeakPart, FIELD(function), FIELD(file), FIELD(line), FIELD(module), FIELD(offset),
     FIELD(live_bytes), FIELD(error_bytes), FIELD(holder))
PART(Peak, FIELD(resident_bytes), FIELD(at_seconds), FIELD(shape), FIELD(rise_bytes),
     FIELD(from_seconds), FIELD(seconds), FIELD(times), FIELD(live_bytes), FIELD(requested_bytes),
     if_set(FIELD(scanned)), FIELD(parts))
PART(Report::FunctionCalls, FIELD(function), FIELD(allocated), FIELD(freed))
PART(Report::SizeRow, FIELD(size), FIELD(largest_size), FIELD(allocated), FIELD(freed),
     FIELD(live_bytes), FIELD(functions))
PART(Report::Failures, FIELD(size), FIELD(largest_size), FIELD(function), FIELD(calls))
PART(Report::Stats, FIELD(estimated), FIELD(allocated_bytes), FIELD(zeroed_bytes),
     FIELD(freed_bytes), FIELD(live_bytes), FIELD(failed_allocations), FIELD(sizes),
     FIELD(failures))
PART(Report::Death, FIELD(signal), FIELD(name), FIELD(in_stub), FIELD(oom_killed))
PART(Report::Core, FIELD(file), FIELD(complete))
PART(Report::RuntimeHeap, FIELD(bytes), FIELD(growth_bytes_per_second), FIELD(certain))
PART(Losses, FIELD(bytes), FIELD(blocks), if_set(FIELD(suppressed_bytes)),
     if_set(FIELD(suppressed_blocks)), if_set(FIELD(bytes_without_sites)),
     if_set(FIELD(blocks_without_sites)), if_set(FIELD(lack_sites)))
PART(Balance, FIELD(headline), FIELD(rising_bytes_per_second), if_set(FIELD(has_levelled_off)),
     if_set(FIELD(was_at_work)), FIELD(lost_bytes_per_second), FIELD(leaking_bytes_per_second),
     FIELD(suppressed_bytes_per_second), FIELD(rise_bytes), FIELD(explained_bytes),
     FIELD(ceiling_bytes), FIELD(losses), if_set(FIELD(has_lost)), if_set(FIELD(has_lost_once)),
     if_set(FIELD(holds_older_losses)), if_set(FIELD(peak_comes_first)))
PART(Report::Process, FIELD(pid), inferable(FIELD(kind)), FIELD(command), FIELD(allocator),
     FIELD(end), FIELD(diagnosis), FIELD(seconds), FIELD(death), FIELD(restored),
     FIELD(wait_seconds), FIELD(memory), FIELD(peak), FIELD(scan), FIELD(stats), FIELD(start),
     FIELD(children), FIELD(core), FIELD(runtime), FIELD(runtime_module), FIELD(runtime_heap),
     FIELD(instance), inferable(FIELD(balance)))
PART(Report::Frame, FIELD(function), FIELD(symbol), FIELD(file), FIELD(line), FIELD(inlined),
     FIELD(language), FIELD(approximate), FIELD(module), FIELD(offset), FIELD(source),
     FIELD(build_id), inferable(FIELD(role)))
PART(Report::Before, FIELD(verdict), FIELD(live_bytes), FIELD(growth_bytes_per_second),
     FIELD(resident_growth_bytes_per_second))
PART(Report::FreedAt, FIELD(blocks), FIELD(mean_lifetime_seconds), FIELD(stack))
PART(Report::HolderPath::Step, FIELD(type), FIELD(size), FIELD(chain))
PART(Report::HolderPath, FIELD(root), FIELD(variable), FIELD(thread), FIELD(address), FIELD(steps))
PART(Drop, FIELD(how), FIELD(by), FIELD(function), FIELD(file), FIELD(line), FIELD(field),
     FIELD(offset), FIELD(share), FIELD(blocks), FIELD(healthy_blocks), FIELD(stack))
PART(Pool, FIELD(slot_sizes), FIELD(alloc), FIELD(free), if_set(FIELD(one_size_for_all)))
PART(SharedValue, FIELD(field), FIELD(value), FIELD(blocks), FIELD(refcount))
PART(DropAttempt, FIELD(kept_blocks), FIELD(freed_blocks), FIELD(branches), FIELD(owners),
     FIELD(counts), FIELD(no_exits), FIELD(no_counts), if_set(FIELD(shared)))
PART(Report::Site, FIELD(pid), FIELD(process), FIELD(verdict, smallest),
     FIELD(suppressed, smallest), FIELD(live_bytes, sum), FIELD(live_bytes_low),
     FIELD(live_bytes_high), FIELD(live_blocks, sum), FIELD(allocated_bytes, sum),
     FIELD(allocated_blocks, sum), FIELD(growth_bytes_per_second, sum),
     FIELD(resident_growth_bytes_per_second, sum), FIELD(resident_bytes, sum),
     FIELD(touched_bytes, sum), FIELD(filling), FIELD(counted), FIELD(older_address),
     FIELD(tends_to_bytes, sum), FIELD(garbage_collected), FIELD(runtime_heap), FIELD(samples, sum),
     FIELD(suspect_bytes, sum), FIELD(unknown_bytes, sum), FIELD(oldest_age_seconds, largest),
     FIELD(mean_age_seconds, dropped), FIELD(history, dropped), FIELD(lost_bytes, sum),
     FIELD(lost_blocks, sum), FIELD(indirectly_lost_bytes, sum), FIELD(older_lost_bytes, sum),
     FIELD(older_lost_blocks, sum), FIELD(pinned_bytes, sum), FIELD(peak_bytes, sum),
     FIELD(peak_error_bytes, dropped), FIELD(peak_holder, first_known), FIELD(structure),
     FIELD(held_by, first_known), inferable(FIELD(holder_path, first_known)),
     FIELD(holder, first_known), FIELD(holder_type, first_known), FIELD(holder_depth, first_known),
     FIELD(pool_calls, first_known), FIELD(pool, first_known), FIELD(held_by_python, first_known),
     FIELD(recycled, first_known), FIELD(uncollected, first_known), FIELD(cycle, first_known),
     FIELD(reason), FIELD(type, first_known), FIELD(runtimes_own), FIELD(blamed_frame),
     FIELD(leaks_in, appended), FIELD(leak_rates, appended), FIELD(before),
     FIELD(freed_at, appended), FIELD(dropped, first_known), FIELD(drop_search, first_known),
     FIELD(stack_complete), FIELD(stack))
PART(Report::Finding, FIELD(verdict), FIELD(function), FIELD(file), FIELD(line), FIELD(sites),
     FIELD(processes), FIELD(live_bytes), FIELD(growth_bytes_per_second),
     inferable(FIELD(resident_growth_bytes_per_second)), inferable(FIELD(library_call)),
     FIELD(holder), FIELD(cycle), FIELD(reason), FIELD(type), FIELD(dropped), FIELD(change),
     FIELD(before))
PART(Report::SizeChange, FIELD(name), FIELD(bytes_before), FIELD(bytes), FIELD(blocks_before),
     FIELD(blocks))
PART(Report::Suppression, FIELD(rule), FIELD(file), FIELD(line), FIELD(sites), FIELD(leaking_sites),
     FIELD(live_bytes))
PART(Report::PeakChange, FIELD(resident_bytes_before), FIELD(resident_bytes), FIELD(change),
     FIELD(notable), FIELD(parts))
PART(Report::Comparison, FIELD(live_bytes_before), FIELD(by_bytes), FIELD(fixed), FIELD(unknown),
     FIELD(comparable), FIELD(lost_bytes_before), FIELD(lost_bytes), FIELD(lost_change),
     FIELD(lost_in_doubt), FIELD(holders), FIELD(types), FIELD(peak))
PART(Report::Error, FIELD(kind), FIELD(pid), FIELD(times), FIELD(allocated_at), FIELD(freed_at),
     FIELD(stack))
PART(Report::ReferenceEvent, FIELD(change), FIELD(count), FIELD(stack))
PART(Report::Reference, FIELD(object), FIELD(pid), FIELD(balance), FIELD(type),
     FIELD(older_than_attach), FIELD(group), FIELD(omitted_events), FIELD(omitted_after),
     FIELD(events))
PART(Report::ReferenceGroup, FIELD(objects), FIELD(older_objects), FIELD(missing_puts),
     FIELD(estimated), FIELD(type), FIELD(blamed_frame), FIELD(stack))
PART(Notice, FIELD(kind), FIELD(message), if_set(FIELD(subject)), if_set(FIELD(cause)),
     FIELD(obstacle), FIELD(runtime), if_set(FIELD(build_id)), if_set(FIELD(count)),
     if_set(FIELD(events)), if_set(FIELD(bytes)), if_set(FIELD(bytes_per_second)),
     if_set(FIELD(seconds)), if_set(FIELD(spans)), if_set(FIELD(pids)), if_set(FIELD(reported_by)))
// The notices and warnings are written from `all_notices`.
PART(Report, FIELD(watch), FIELD(processes), FIELD(findings), FIELD(sites), FIELD(modules),
     FIELD(suppressions), FIELD(comparison), FIELD(errors), FIELD(reference_groups),
     FIELD(references))

#undef FIELD
#undef PART

template <typename Value>
inline constexpr bool is_optional = false;
template <typename Value>
inline constexpr bool is_optional<std::optional<Value>> = true;
template <typename Value>
inline constexpr bool is_optional<Rare<Value>> = true;

template <typename Value>
concept List = !std::same_as<Value, std::string> && requires(Value list) { list.begin(); };

// Visits every stack inside a part of a report.
template <typename Value>
void for_each_stack(Value& value, const std::function<void(Report::Stack&)>& visit) {
  if constexpr (std::same_as<Value, Report::Stack>) {
    visit(value);
  } else if constexpr (is_optional<Value>) {
    if (value) for_each_stack(*value, visit);
  } else if constexpr (List<Value>) {
    for (auto& item : value) for_each_stack(item, visit);
  } else if constexpr (std::is_class_v<Value> && !std::same_as<Value, std::string>) {
    for_each_field(value, [&](const auto& field) { for_each_stack(value.*field.member, visit); });
  }
}

}  // namespace heapspy
