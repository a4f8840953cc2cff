#pragma once

#include <concepts>
#include <tuple>

#include "record/entries.h"

namespace heapspy {

// The fields of each message of a recording, with their numbers in docs/recording.proto. A number
// is never changed, or used again.

template <typename Value>
struct RecordedField {
  std::uint32_t number;
  Value& value;
};

template <std::uint32_t Number, typename Value>
RecordedField<Value> at(Value& value) {
  return {Number, value};
}

#define HEAPSPY_MESSAGE(Type, ...)                   \
  template <typename Given>                          \
    requires std::same_as<const Given, const Type>   \
  auto recorded_fields([[maybe_unused]] Given& it) { \
    return std::make_tuple(__VA_ARGS__);             \
  }

HEAPSPY_MESSAGE(Allocated, at<1>(it.address), at<2>(it.size), at<3>(it.probability),
                at<4>(it.stack), at<5>(it.is_mapping), at<6>(it.function), at<7>(it.collector))
HEAPSPY_MESSAGE(AllocationFailed, at<1>(it.size), at<2>(it.probability), at<3>(it.function))
HEAPSPY_MESSAGE(FreeingCall, at<1>(it.function), at<2>(it.stack))
HEAPSPY_MESSAGE(Freed, at<1>(it.address), at<2>(it.length), at<3>(it.call))
HEAPSPY_MESSAGE(ResizeBegan, at<1>(it.address), at<2>(it.thread), at<3>(it.length), at<4>(it.call))
HEAPSPY_MESSAGE(ResizeEnded, at<1>(it.address), at<2>(it.thread), at<3>(it.released))
HEAPSPY_MESSAGE(FreesMissed, at<1>(it.survivors))
HEAPSPY_MESSAGE(ReferenceChanged, at<1>(it.object), at<2>(it.kind), at<3>(it.stack),
                at<4>(it.probability), at<5>(it.needs_birth), at<6>(it.count), at<7>(it.type))
HEAPSPY_MESSAGE(Collected, at<1>(it.collector), at<2>(it.horizon))
HEAPSPY_MESSAGE(ObjectsAbandoned, at<1>(it.objects))
HEAPSPY_MESSAGE(Thinned::Change, at<1>(it.address), at<2>(it.weight))
HEAPSPY_MESSAGE(Thinned, at<1>(it.changes))
HEAPSPY_MESSAGE(MemoryUsage, at<1>(it.resident), at<2>(it.shared), at<3>(it.anonymous),
                at<4>(it.data), at<5>(it.high_water), at<6>(it.files))
HEAPSPY_MESSAGE(SizeChanged, at<1>(it.usage))
HEAPSPY_MESSAGE(StackTree::Node, at<1>(it.parent), at<2>(it.module), at<3>(it.offset))
HEAPSPY_MESSAGE(Block, at<1>(it.size), at<2>(it.site), at<3>(it.birth), at<4>(it.weight))
HEAPSPY_MESSAGE(PlacedBlock, at<1>(it.address), at<2>(it.block))
HEAPSPY_MESSAGE(ProbeStatistics, at<1>(it.dropped_events), at<2>(it.unread_stacks),
                at<3>(it.sampling_time), at<4>(it.fast_path_time), at<5>(it.children),
                at<6>(it.floor_time), at<7>(it.uncounted_share), at<8>(it.silent_time))
HEAPSPY_MESSAGE(ResidentSplit, at<1>(it.files), at<2>(it.stacks), at<3>(it.anonymous),
                at<4>(it.shared), at<5>(it.proportional))
HEAPSPY_MESSAGE(MemoryLimit, at<1>(it.limit), at<2>(it.used))
HEAPSPY_MESSAGE(Death, at<1>(it.signal), at<2>(it.in_stub), at<3>(it.by_oom_killer))
HEAPSPY_MESSAGE(PageCopies, at<1>(it.bytes), at<2>(it.still_shared), at<3>(it.history))
HEAPSPY_MESSAGE(WatchStatus, at<1>(it.watched), at<2>(it.is_attached), at<3>(it.end),
                at<4>(it.allocator), at<5>(it.statistics), at<6>(it.processor_time),
                at<7>(it.longest_pause), at<8>(it.absent), at<9>(it.has_shortened_stacks),
                at<10>(it.split_before), at<11>(it.split), at<12>(it.limit),
                at<13>(it.resident_shares), at<14>(it.death), at<15>(it.fillings), at<16>(it.held),
                at<17>(it.fullest_shares), at<18>(it.copies))
HEAPSPY_MESSAGE(WatchConfig, at<1>(it.pid), at<2>(it.command), at<3>(it.uses_traps),
                at<4>(it.interval), at<5>(it.seed), at<6>(it.min_age), at<7>(it.is_from_start),
                at<8>(it.follows_children), at<9>(it.has_own_pool), at<10>(it.wants_free_stacks),
                at<11>(it.wants_stats), at<12>(it.counts_references), at<13>(it.page_bytes),
                at<14>(it.word_bytes), at<15>(it.is_followed), at<16>(it.is_forked),
                at<17>(it.directory), at<18>(it.started_at), at<19>(it.instance),
                at<20>(it.attached_at_ms))
HEAPSPY_MESSAGE(CheckpointBegan, at<1>(it.config), at<2>(it.event_count))
HEAPSPY_MESSAGE(History::Level, at<1>(it.amount), at<2>(it.variance))
HEAPSPY_MESSAGE(History::Period, at<1>(it.index), at<2>(it.floor), at<3>(it.last))
HEAPSPY_MESSAGE(History::State, at<1>(it.closed), at<2>(it.open), at<3>(it.doublings))
HEAPSPY_MESSAGE(Outline::Point, at<1>(it.time), at<2>(it.amount))
HEAPSPY_MESSAGE(Outline, at<1>(it.points))
HEAPSPY_MESSAGE(PeakLog::Amount, at<1>(it.bytes), at<2>(it.variance))
HEAPSPY_MESSAGE(PeakLog::Peak, at<1>(it.resident), at<2>(it.own), at<3>(it.time),
                at<4>(it.own_then), at<5>(it.blocks_then), at<6>(it.sites), at<7>(it.outline))
HEAPSPY_MESSAGE(CheckpointEnded, at<1>(it.first_size), at<2>(it.last_size), at<3>(it.most_grown),
                at<4>(it.anonymous), at<5>(it.address_space), at<6>(it.time), at<7>(it.peak))
HEAPSPY_MESSAGE(Tally, at<1>(it.bytes), at<2>(it.blocks), at<3>(it.variance),
                at<4>(it.sampled_bytes), at<5>(it.samples))
HEAPSPY_MESSAGE(SiteSoFar, at<1>(it.stack), at<2>(it.is_mapping), at<3>(it.allocated),
                at<4>(it.unknown_bytes), at<5>(it.history), at<6>(it.first_seen),
                at<7>(it.collector), at<8>(it.collector_changes), at<9>(it.smallest),
                at<10>(it.largest))
HEAPSPY_MESSAGE(CollectorSoFar, at<1>(it.collector), at<2>(it.horizon), at<3>(it.count))
HEAPSPY_MESSAGE(AddressRange, at<1>(it.start), at<2>(it.end))
HEAPSPY_MESSAGE(Filling, at<1>(it.stack), at<2>(it.range), at<3>(it.touched))
HEAPSPY_MESSAGE(KnownModule, at<1>(it.path), at<2>(it.build_id), at<3>(it.bias), at<4>(it.segments),
                at<5>(it.runtime))
HEAPSPY_MESSAGE(HookedFunction, at<1>(it.name), at<2>(it.module), at<3>(it.offset))
HEAPSPY_MESSAGE(ScriptFrames::Function, at<1>(it.language), at<2>(it.file), at<3>(it.first_line),
                at<4>(it.last_line))
HEAPSPY_MESSAGE(ScriptFrames::Frame, at<1>(it.function), at<2>(it.line), at<3>(it.is_approximate))
HEAPSPY_MESSAGE(ScriptFunctionName, at<1>(it.function), at<2>(it.name))
HEAPSPY_MESSAGE(UnloadedModules, at<1>(it.modules))
HEAPSPY_MESSAGE(HeapCensus, at<1>(it.in_use_bytes), at<2>(it.in_use_blocks), at<3>(it.free_bytes),
                at<4>(it.resident_bytes), at<5>(it.resident_free_bytes), at<6>(it.in_use_by_class),
                at<7>(it.block_sizes))
HEAPSPY_MESSAGE(BlockType, at<1>(it.vtable), at<2>(it.mangled), at<3>(it.name))
HEAPSPY_MESSAGE(HoldingPath::Step, at<1>(it.size), at<2>(it.type), at<3>(it.chain))
HEAPSPY_MESSAGE(HoldingPath, at<1>(it.root), at<2>(it.thread), at<3>(it.address), at<4>(it.steps))
HEAPSPY_MESSAGE(SiteFate, at<1>(it.checked_bytes), at<2>(it.lost_bytes), at<3>(it.lost_blocks),
                at<4>(it.indirectly_lost_bytes), at<5>(it.pinned_bytes), at<6>(it.held_by),
                at<7>(it.lost_through), at<8>(it.older_lost_bytes), at<9>(it.older_lost_blocks),
                at<10>(it.uncollected_bytes), at<11>(it.spare_bytes), at<12>(it.freed_bytes),
                at<13>(it.spare_samples), at<14>(it.counted_bytes_per_second),
                at<15>(it.untouched_bytes), at<16>(it.head_size))
HEAPSPY_MESSAGE(LostGroup, at<1>(it.size), at<2>(it.type), at<3>(it.blocks),
                at<4>(it.indirect_blocks), at<5>(it.sample))
HEAPSPY_MESSAGE(Occupant, at<1>(it.address), at<2>(it.is_free), at<3>(it.block_size),
                at<4>(it.held_by))
HEAPSPY_MESSAGE(Notice, at<1>(it.kind), at<2>(it.message), at<3>(it.subject), at<4>(it.cause),
                at<5>(it.count), at<6>(it.bytes), at<7>(it.pids), at<8>(it.build_id),
                at<9>(it.events), at<10>(it.seconds), at<11>(it.obstacle))
HEAPSPY_MESSAGE(ScanResult, at<1>(it.is_glibc), at<2>(it.is_complete), at<3>(it.census),
                at<4>(it.lost_bytes), at<5>(it.lost_blocks), at<6>(it.indirectly_lost_bytes),
                at<7>(it.lost_groups), at<8>(it.sites), at<9>(it.was_stopped),
                at<10>(it.unchecked_bytes), at<11>(it.unchecked_blocks), at<12>(it.has_walker),
                at<13>(it.occupants), at<14>(it.is_heap_low), at<20>(it.refused_allocator),
                at<21>(it.notices), at<22>(it.lost_by_class), at<23>(it.walk_time),
                at<24>(it.others_bytes), at<25>(it.others_lost_bytes))
HEAPSPY_MESSAGE(TypeCount, at<1>(it.name), at<2>(it.blocks), at<3>(it.bytes), at<4>(it.inferred))
HEAPSPY_MESSAGE(UntypedCount, at<1>(it.size), at<2>(it.text), at<3>(it.blocks), at<4>(it.bytes),
                at<5>(it.site), at<6>(it.stride))
HEAPSPY_MESSAGE(HolderUser, at<1>(it.path), at<2>(it.entries))
HEAPSPY_MESSAGE(Holder, at<1>(it.path), at<2>(it.type), at<3>(it.blocks), at<4>(it.retained_bytes),
                at<5>(it.certain), at<6>(it.reachable_bytes), at<7>(it.entries),
                at<8>(it.shared_bytes), at<9>(it.shared_with), at<10>(it.contents),
                at<11>(it.named), at<12>(it.element_type), at<13>(it.used_by), at<14>(it.branch),
                at<15>(it.proportional_bytes))
HEAPSPY_MESSAGE(HolderBranch, at<1>(it.parent), at<2>(it.name), at<3>(it.type), at<4>(it.blocks),
                at<5>(it.bytes), at<6>(it.path), at<7>(it.id), at<8>(it.module), at<9>(it.build_id),
                at<10>(it.address), at<11>(it.proportional_bytes))
HEAPSPY_MESSAGE(OpaqueField, at<1>(it.field), at<2>(it.type), at<3>(it.bytes))
HEAPSPY_MESSAGE(LostCycle, at<1>(it.fields))
HEAPSPY_MESSAGE(HolderGrowth, at<1>(it.bytes), at<2>(it.block_size), at<3>(it.is_certain))
HEAPSPY_MESSAGE(SiteHolder, at<1>(it.path), at<2>(it.type), at<3>(it.is_typed), at<4>(it.depth),
                at<5>(it.root), at<6>(it.variable), at<7>(it.cycle), at<8>(it.is_python),
                at<9>(it.is_recycled), at<10>(it.is_dict_keys), at<11>(it.is_internal),
                at<12>(it.pool_calls), at<13>(it.id), at<14>(it.is_garbage), at<15>(it.block_type),
                at<16>(it.growth))
HEAPSPY_MESSAGE(CopiedContents, at<1>(it.holders), at<2>(it.types), at<3>(it.by_reference_counts),
                at<4>(it.by_collector))
HEAPSPY_MESSAGE(Holdings, at<1>(it.typed_bytes), at<2>(it.types), at<3>(it.untyped),
                at<4>(it.holders), at<5>(it.tree), at<6>(it.opaque_fields), at<7>(it.cycles),
                at<8>(it.sites), at<9>(it.places), at<10>(it.untyped_module),
                at<11>(it.untyped_build_id), at<12>(it.notices), at<13>(it.has_holders),
                at<14>(it.labels), at<15>(it.grown), at<16>(it.copied), at<17>(it.others_bytes))
HEAPSPY_MESSAGE(FirstCount, at<1>(it.walked_at), at<2>(it.lost_by_class))
HEAPSPY_MESSAGE(FullestHolder, at<1>(it.path), at<2>(it.bytes), at<3>(it.scanned_at))
HEAPSPY_MESSAGE(Pool, at<1>(it.slot_sizes), at<2>(it.alloc), at<3>(it.free),
                at<4>(it.one_size_for_all))
HEAPSPY_MESSAGE(CodeLocation, at<1>(it.module), at<2>(it.offset))
HEAPSPY_MESSAGE(DropEvidence::Support, at<1>(it.kept), at<2>(it.freed), at<3>(it.share))
HEAPSPY_MESSAGE(DropEvidence::Exit, at<1>(it.kind), at<2>(it.stack), at<3>(it.path),
                at<4>(it.passes_block_on), at<5>(it.support), at<6>(it.other_path))
HEAPSPY_MESSAGE(DropEvidence::Owner, at<1>(it.stack), at<2>(it.offset), at<3>(it.size),
                at<4>(it.guessed_frames), at<5>(it.support), at<6>(it.may_be_leftover))
HEAPSPY_MESSAGE(DropEvidence::Value, at<1>(it.offset), at<2>(it.width), at<3>(it.value),
                at<4>(it.blocks), at<5>(it.freed_value), at<6>(it.is_count))
HEAPSPY_MESSAGE(DropEvidence::History::Change, at<1>(it.stack), at<2>(it.is_get),
                at<3>(it.is_birth))
HEAPSPY_MESSAGE(DropEvidence::History, at<1>(it.changes), at<2>(it.kept), at<3>(it.freed))
HEAPSPY_MESSAGE(DropEvidence, at<1>(it.calls), at<2>(it.basis), at<3>(it.kept), at<4>(it.freed),
                at<5>(it.branches), at<6>(it.has_examined_frees), at<7>(it.exit), at<8>(it.owner),
                at<9>(it.values), at<10>(it.histories), at<11>(it.count_field))
HEAPSPY_MESSAGE(WatchNotes, at<1>(it.blind_spots), at<2>(it.leftovers), at<3>(it.children),
                at<4>(it.type_names), at<5>(it.heap_before), at<6>(it.scan), at<7>(it.scanned_at),
                at<8>(it.scan_obstacle), at<9>(it.scan_obstacle_kind), at<10>(it.notices),
                at<11>(it.child_programs), at<12>(it.holdings), at<13>(it.first_count),
                at<14>(it.drops), at<15>(it.exit_obstacle), at<16>(it.count_obstacle),
                at<17>(it.fullest_holders), at<18>(it.pools), at<19>(it.scanned_for_peak_at))
HEAPSPY_MESSAGE(WatchEnded)

// An item of a map.
template <typename Pair>
auto recorded_fields(Pair& it)
  requires requires { it.second; }
{
  return std::make_tuple(at<1>(it.first), at<2>(it.second));
}

}  // namespace heapspy
