#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/runtime_kind.h"

namespace heapspy {

// notice.cpp gives each its name and its words. Only the names are saved, so a new kind can go
// anywhere in its group.
enum class NoticeKind : std::uint8_t {
  // What a detach has left in the target.
  leftover,
  detach_failed,
  stub_left,
  patches_left,
  traps_left,
  stub_left_in_child,
  traps_left_in_child,
  thread_still_traced,
  finisher_left,
  call_cut_short,

  // What the probe could not see.
  blind_spot,
  function_not_watched,
  allocator_not_watched,
  no_trap_for_function,
  no_unwind_table,
  no_lua_found,
  lua_not_asked_for,
  no_lua_frames,
  no_python_frames,
  reuse_unseen,
  ended_early,

  // What the evidence lacks.
  no_samples,
  heapspy_absent,
  budget_spent,
  missed_events,
  unread_stacks,
  too_many_stacks,
  awaiting_collection,
  may_replace_older_blocks,
  double_frees_unchecked,
  references_inexact,
  references_sampled,
  puts_unmatched,
  no_scan,
  stale_scan,
  no_heap_walker,
  heap_not_found,
  heap_partly_walked,
  unchecked_blocks,
  unread_shared_memory,
  low_heap,
  core_truncated,
  wrong_build,
  file_not_found,
  core_lacks_roots,
  no_perf_map,
  no_line_numbers,
  no_debug_file,
  unread_debug_info,
  no_holders,
  no_python_objects,
  type_hint_unused,
  children_not_watched,
  exec_not_watched,
  process_not_watched,
  children_missed,
  programs_skipped,
  not_followed,
  left_running,
  unsampled_in_fork,
  late_attach,
  recording_gap,
  recording_too_large,
  recording_damaged,
  recording_cut_off,
  recording_incomplete,

  // The limits of every watch or scan. They are worked out from the report, and are no warnings.
  scan_has_no_stacks,
  no_types,
  uncollected_cycles,
  abandoned_by_python,
  runtime_heap_unseen,
  only_new_blocks,
  detection_limit,

  other,  // From another release, and known only by its message. It comes last.
};

constexpr bool is_leftover(NoticeKind kind) {
  return kind < NoticeKind::blind_spot;
}
constexpr bool is_blind_spot(NoticeKind kind) {
  return kind >= NoticeKind::blind_spot && kind < NoticeKind::ended_early;
}
constexpr bool is_about_debug_info(NoticeKind kind) {
  return kind == NoticeKind::no_debug_file || kind == NoticeKind::unread_debug_info;
}
constexpr bool is_warning(NoticeKind kind) {
  return kind < NoticeKind::scan_has_no_stacks || kind == NoticeKind::other;
}

// Why a scan gave nothing. Recordings have these numbers.
enum class ScanObstacle : std::uint8_t {
  other,
  disabled,
  process_ended,
  interrupted,
  pause_too_long,
  low_memory
};

// Something that the reader of a report has to know. A kind sets only the fields that it needs.
struct Notice {
  NoticeKind kind = NoticeKind::other;
  std::string subject;  // A file, a function, an allocator or a destination.
  std::string cause;
  std::optional<ScanObstacle> obstacle;
  std::optional<RuntimeKind> runtime;
  std::string build_id;
  std::uint64_t count = 0;
  std::uint64_t events = 0;
  std::uint64_t bytes = 0;
  double bytes_per_second = 0;
  double seconds = 0;
  std::vector<std::array<double, 2>> spans;  // From and to, in seconds.
  std::vector<int> pids;                     // The processes that it speaks of.
  std::vector<int> reported_by;              // In a report on several processes, unless all did.
  std::string message;                       // Only for showing. Empty until `worded`.

  bool operator==(const Notice&) const = default;
};

// With its message. One that it already has is kept.
Notice worded(Notice notice);
// For a report on several processes, of which only these gave the notice.
Notice reported_by(std::vector<int> pids, Notice notice);

std::string_view name_of(NoticeKind kind);
NoticeKind notice_kind_named(std::string_view name);

}  // namespace heapspy
