#pragma once

#include <concepts>
#include <tuple>

#include "record/entries.h"

namespace heapspy {

// The fields of each message of a recording, numbered from 1 in this order.

template <typename Given, typename Kind>
concept Is = std::same_as<std::remove_const_t<Given>, Kind>;

auto recorded_fields(Is<Allocated> auto& it) {
  return std::tie(it.address, it.size, it.probability, it.stack, it.is_mapping, it.function,
                  it.collector);
}
auto recorded_fields(Is<AllocationFailed> auto& it) {
  return std::tie(it.size, it.probability, it.function);
}
auto recorded_fields(Is<FreeingCall> auto& it) {
  return std::tie(it.function, it.stack);
}
auto recorded_fields(Is<Freed> auto& it) {
  return std::tie(it.address, it.length, it.call);
}
auto recorded_fields(Is<ResizeBegan> auto& it) {
  return std::tie(it.address, it.thread, it.length, it.call);
}
auto recorded_fields(Is<ResizeEnded> auto& it) {
  return std::tie(it.address, it.thread, it.released);
}
auto recorded_fields(Is<FreesMissed> auto& it) {
  return std::tie(it.survivors);
}
auto recorded_fields(Is<ReferenceChanged> auto& it) {
  return std::tie(it.object, it.kind, it.stack, it.probability, it.needs_birth, it.count, it.type);
}
auto recorded_fields(Is<Collected> auto& it) {
  return std::tie(it.collector, it.horizon);
}
auto recorded_fields(Is<ObjectsAbandoned> auto& it) {
  return std::tie(it.objects);
}
auto recorded_fields(Is<Thinned::Change> auto& it) {
  return std::tie(it.address, it.weight);
}
auto recorded_fields(Is<Thinned> auto& it) {
  return std::tie(it.changes);
}
auto recorded_fields(Is<MemoryUsage> auto& it) {
  return std::tie(it.resident, it.shared, it.anonymous, it.data);
}
auto recorded_fields(Is<SizeChanged> auto& it) {
  return std::tie(it.usage);
}
auto recorded_fields(Is<StackTree::Node> auto& it) {
  return std::tie(it.parent, it.module, it.offset);
}
auto recorded_fields(Is<Block> auto& it) {
  return std::tie(it.size, it.site, it.birth, it.weight);
}
auto recorded_fields(Is<PlacedBlock> auto& it) {
  return std::tie(it.address, it.block);
}
auto recorded_fields(Is<ProbeStatistics> auto& it) {
  return std::tie(it.dropped_events, it.unread_stacks, it.sampling_time, it.fast_path_time);
}
auto recorded_fields(Is<ResidentSplit> auto& it) {
  return std::tie(it.files, it.stacks, it.anonymous);
}
auto recorded_fields(Is<MemoryLimit> auto& it) {
  return std::tie(it.limit, it.used);
}
auto recorded_fields(Is<WatchStatus> auto& it) {
  return std::tie(it.watched, it.is_attached, it.end, it.allocator, it.statistics,
                  it.processor_time, it.longest_pause, it.absent, it.has_shortened_stacks,
                  it.split_before, it.split, it.limit, it.resident_shares);
}
auto recorded_fields(Is<WatchTerms> auto& it) {
  return std::tie(it.pid, it.command, it.uses_traps, it.interval, it.seed, it.min_age,
                  it.is_from_start, it.follows_children, it.has_own_pool, it.wants_free_stacks,
                  it.wants_stats, it.counts_references, it.page_bytes, it.word_bytes);
}
auto recorded_fields(Is<CheckpointBegan> auto& it) {
  return std::tie(it.terms, it.event_count);
}
auto recorded_fields(Is<History::Level> auto& it) {
  return std::tie(it.amount, it.variance);
}
auto recorded_fields(Is<History::Period> auto& it) {
  return std::tie(it.index, it.floor, it.last);
}
auto recorded_fields(Is<History::State> auto& it) {
  return std::tie(it.closed, it.open, it.doublings);
}
auto recorded_fields(Is<CheckpointEnded> auto& it) {
  return std::tie(it.first_size, it.last_size, it.most_grown, it.anonymous, it.address_space,
                  it.time);
}
auto recorded_fields(Is<Tally> auto& it) {
  return std::tie(it.bytes, it.blocks, it.variance, it.sampled_bytes, it.samples);
}
auto recorded_fields(Is<SiteSoFar> auto& it) {
  return std::tie(it.stack, it.is_mapping, it.allocated, it.unknown_bytes, it.history,
                  it.first_seen, it.collector, it.collector_changes);
}
auto recorded_fields(Is<CollectorSoFar> auto& it) {
  return std::tie(it.collector, it.horizon, it.count);
}
auto recorded_fields(Is<AddressRange> auto& it) {
  return std::tie(it.start, it.end);
}
auto recorded_fields(Is<KnownModule> auto& it) {
  return std::tie(it.path, it.build_id, it.bias, it.segments);
}
auto recorded_fields(Is<HookedFunction> auto& it) {
  return std::tie(it.name, it.module, it.offset);
}
auto recorded_fields(Is<ScriptFrames::Function> auto& it) {
  return std::tie(it.language, it.file, it.first_line, it.last_line);
}
auto recorded_fields(Is<ScriptFrames::Frame> auto& it) {
  return std::tie(it.function, it.line, it.is_approximate);
}
auto recorded_fields(Is<ScriptFunctionName> auto& it) {
  return std::tie(it.function, it.name);
}
auto recorded_fields(Is<UnloadedModules> auto& it) {
  return std::tie(it.modules);
}
auto recorded_fields(Is<HeapCensus> auto& it) {
  return std::tie(it.in_use_bytes, it.in_use_blocks, it.free_bytes, it.resident_bytes,
                  it.resident_free_bytes, it.in_use_by_class);
}
auto recorded_fields(Is<BlockType> auto& it) {
  return std::tie(it.vtable, it.mangled);
}
auto recorded_fields(Is<HoldingPath::Step> auto& it) {
  return std::tie(it.size, it.type, it.chain);
}
auto recorded_fields(Is<HoldingPath> auto& it) {
  return std::tie(it.root, it.thread, it.address, it.steps);
}
auto recorded_fields(Is<SiteFate> auto& it) {
  return std::tie(it.checked_bytes, it.lost_bytes, it.lost_blocks, it.indirectly_lost_bytes,
                  it.pinned_bytes, it.held_by, it.lost_through, it.older_lost_bytes,
                  it.older_lost_blocks);
}
auto recorded_fields(Is<LostGroup> auto& it) {
  return std::tie(it.size, it.type, it.blocks, it.indirect_blocks, it.sample);
}
auto recorded_fields(Is<ScanResult> auto& it) {
  return std::tie(it.is_glibc, it.is_complete, it.census, it.lost_bytes, it.lost_blocks,
                  it.indirectly_lost_bytes, it.lost_groups, it.sites);
}
auto recorded_fields(Is<WatchNotes> auto& it) {
  return std::tie(it.blind_spots, it.leftovers, it.children, it.type_names, it.heap_before, it.scan,
                  it.scanned_at, it.scan_obstacle);
}
auto recorded_fields(Is<WatchEnded> auto& /*it*/) {
  return std::tie();
}

// An item of a map.
template <typename Pair>
auto recorded_fields(Pair& it) -> decltype(std::tie(it.first, it.second)) {
  return std::tie(it.first, it.second);
}

}  // namespace heapspy
