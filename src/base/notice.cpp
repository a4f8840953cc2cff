#include "base/notice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/ids.h"
#include "base/units.h"

namespace heapspy {
namespace {

struct Wording {
  std::string_view name;  // Scripts and saved files rely on it.
  std::string words;
};

std::string spans_text(const Notice& notice) {
  std::vector<std::string> parts;
  parts.reserve(notice.spans.size());
  for (const auto& [from, to] : notice.spans)
    parts.push_back("from " + format_duration(Seconds(from)) + " to " +
                    format_duration(Seconds(to)));
  return fmt::format("{}{}", fmt::join(parts, ", "), parts.size() < notice.count ? ", ..." : "");
}

// Not `format`, since a std::string among the arguments would bring std::format in too.
template <typename... Values>
std::string say(fmt::format_string<Values...> pattern, Values&&... values) {
  return fmt::format(pattern, std::forward<Values>(values)...);
}

// With a cause, debuginfod may be what has failed.
std::string way_to_lines(const Notice& it) {
  if (it.cause.empty())
    return ". Install its debug package, or use --debug-dir or --debuginfod, which also work on a "
           "saved report.";
  return say(
      "; {}. Install its debug package, or use --debug-dir, which also works on a saved "
      "report.",
      it.cause);
}

// With a cause, another notice has the remedy.
std::string way_to_types(const Notice& it) {
  if (!it.cause.empty()) return "";
  if (it.build_id.empty()) return " Build it with -g.";
  return say(
      " They are in the debug file with build id {}. Install its debug package, or scan with "
      "--debug-dir or --debuginfod.",
      it.build_id);
}

Wording wording_of(const Notice& it) {
  using enum NoticeKind;
  const std::string bytes = format_bytes(it.bytes);
  const std::string rate = format_bytes(it.bytes_per_second) + "/s";
  const std::string time = format_duration(Seconds(it.seconds));
  const std::string pids = fmt::to_string(fmt::join(it.pids, ", "));
  const std::string more_pids =
      it.pids.size() < it.count ? say(" and {} more", it.count - it.pids.size()) : "";
  const std::string build = it.build_id.empty() ? "" : say(" (build id {})", it.build_id);
  const OpaqueRuntime unknown{.name = "the script's",
                              .heap = "the runtime's heap",
                              .tool = "the runtime's own tools",
                              .how_to_name_code = "Have the program write /tmp/perf-PID.map."};
  const OpaqueRuntime* const known = it.runtime ? find_opaque_runtime(*it.runtime) : nullptr;
  const OpaqueRuntime& runtime = known != nullptr ? *known : unknown;
  const auto stub_stays = [&](std::string_view allocator) {
    return say(
        "The dormant stub ({0}) stays mapped in process {1}, {2}, because {3}. It does no harm; "
        "`heapspy clean --pid {1}` or the next attach deals with it.",
        bytes, pids, allocator, it.cause);
  };
  const std::string only_samples =
      ". There, only blocks that a watch has sampled are checked: older ones and free memory are "
      "not, and a stale pointer in free memory can hide a lost block.";

  // One kind to a line reads best.
  // clang-format off
  switch (it.kind) {
    case leftover: return {"leftover", it.cause};
    case detach_failed: return {"detach-failed", say("The detach failed: {}.", it.cause)};
    case stub_left: return {"stub-left", stub_stays("with the allocator restored")};
    case patches_left: return {"patches-left",
        stub_stays("and its allocator still jumps through it")};
    case traps_left: return {"traps-left", say("The code of process {} could not be fully "
        "restored; it will die if it meets a trap.", pids)};
    case stub_left_in_child: return {"stub-left-in-child",
        say("Process {} inherited the dormant stub, and keeps it: {}.", pids, it.cause)};
    case traps_left_in_child: return {"traps-left-in-child",
        say("Child {} inherited traps that could not be lifted: {}.", pids, it.cause)};
    case thread_still_traced: return {"thread-still-traced",
        "A thread would not stop, and stays traced until heapspy exits."};
    case finisher_left: return {"finisher-left", say("Process {0} keeps {1} of heapspy's code in "
        "unused bytes, because {2}. It does no harm; `heapspy clean --pid {0}` removes it once "
        "that call has returned.", pids, bytes, it.cause)};
    case call_cut_short: return {"call-cut-short", say("heapspy interrupted a {} in thread {}{}, "
        "and could not finish it. It returned with only part of its data.", it.subject, pids,
        more_pids)};

    case blind_spot: return {"blind-spot", it.cause};
    case function_not_watched: return {"function-not-watched", say("heapspy {}.", it.cause)};
    case allocator_not_watched: return {"allocator-not-watched",
        say("An allocator that was loaded later is not watched: {}.", it.cause)};
    case no_trap_for_function: return {"no-trap-for-function",
        it.subject + " was loaded later, and could not be given a trap."};
    case no_unwind_table: return {"no-unwind-table",
        say("Some stacks end in {}, which has no unwind table there. {}.", it.subject, it.cause)};
    case no_lua_found: return {"no-lua-found", "--lua found no Lua VM in the process."};
    case lua_not_asked_for: return {"lua-not-asked-for", say("There is {}. Use --lua to see "
        "Lua lines{}.", it.subject, it.subject.starts_with("LuaJIT") ? " and its own heap" : "")};
    case no_lua_frames: return {"no-lua-frames",
        say("Stacks have no frames of {}: {}.", it.subject, it.cause)};
    case no_python_frames: return {"no-python-frames", say("Stacks in {} are native only: {}.",
        it.subject, it.cause)};
    case reuse_unseen: return {"reuse-unseen", say("{} reuses tuples, lists, dicts and floats "
        "without allocating, and {}. Such an object is charged to the line that first made its "
        "memory, so go by the holder.", it.subject, it.cause)};
    case ended_early: return {"ended-early", say("The watch ended early: {}.", it.cause)};

    case no_samples: return {"no-samples",
        "No allocation was sampled, so no line can be named."};
    case heapspy_absent: return {"heapspy-absent",
        say("heapspy itself was stopped or starved for {}.", time)};
    case budget_spent: return {"budget-spent", say("The budget allowed hardly any sample for {}, "
        "so growth in that time is missing. Raise --max-overhead.", time)};
    case missed_events: return {"missed-events", say("heapspy missed {}, so figures may be too "
        "low. A block whose free may have been missed is not counted as live.",
        format_count(it.events, "event"))};
    case unread_stacks: return {"unread-stacks", say("The stack is cut short in {}, because the "
        "thread could not wait for heapspy to read it.", format_count(it.count, "sample"))};
    case too_many_stacks: return {"too-many-stacks", "There were too many different stacks to "
        "keep, so later ones have only their innermost frames."};
    case awaiting_collection: return {"awaiting-collection", say("The garbage collector has not "
        "run often enough to judge {}. Watch for longer, or have the script collect.",
        format_count(it.count, "site"))};
    case may_replace_older_blocks: return {"may-replace-older-blocks", say("The heap did not "
        "grow along with {}, left undecided: new blocks may be replacing ones from before the "
        "watch.", format_count(it.count, "site"))};
    case double_frees_unchecked: return {"double-frees-unchecked",
        "Double frees are not reported, since a missed allocation would look like one."};
    case references_inexact: return {"references-inexact", "A get or a put that the compiler has "
        "inlined is not seen, and a reference that was rightly held at the end is listed too."};
    case references_sampled: return {"references-sampled", "Only a sample of the objects was "
        "followed, to keep to the budget and to heapspy's memory; busy ones are left out first. "
        "--exact follows more."};
    case puts_unmatched: return {"puts-unmatched", say("A put was never called, or never on an "
        "object that had had a get, so gets are not judged on {}. Either no reference is ever given "
        "back, or the put is inlined, is not the get's pair, or does not take the object. Without "
        "debug information, name a put that takes a T** as PUT@*1.",
        format_count(it.count, "object"))};
    case no_scan: return {"no-scan",
        say("There was no scan, so lost memory is not told from held memory: {}.", it.cause)};
    case stale_scan: return {"stale-scan",
        say("The last scan was after {}; there was no later one: {}.", time, it.cause)};
    case no_heap_walker: return {"no-heap-walker", "heapspy cannot walk the heap of " +
        (it.subject == "custom" ? "this allocator" : it.subject) + only_samples};
    case heap_not_found: return {"heap-not-found", it.subject +
        "'s heap is not in use yet, or has a layout that heapspy does not know" + only_samples};
    case heap_partly_walked: return {"heap-partly-walked", "Part of the heap could not be walked, "
        "because it was being changed, is corrupt, or is mixed with other memory" + only_samples};
    case unchecked_blocks: return {"unchecked-blocks", say("The scan left {} in {} unchecked, "
        "neither lost nor held: it could not confirm that nothing points there. If the process "
        "changes too fast for that, --scan-stopped settles it.", bytes,
        format_count(it.count, "block"))};
    case unread_shared_memory: return {"unread-shared-memory", say("{} of shared memory may hold "
        "pointers, and could not be read without making the process take its pages. Run heapspy as "
        "root with CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN.", bytes)};
    case low_heap: return {"low-heap", "The heap lies below 4 GiB, as in a program that is not a "
        "PIE. Ordinary numbers then look like pointers, and can hide lost blocks."};
    case core_truncated: return {"core-truncated", say("The core is truncated: {} of it is "
        "missing, and may hold pointers, so nothing is called lost. Raise the limit on its size "
        "(ulimit -c, or ProcessSizeMax and ExternalSizeMax in coredump.conf).", bytes)};
    case wrong_build: return {"wrong-build", say("{} is not the build of {} that the process "
        "ran{}, so nothing is called lost. Give the right one with --exe, --sysroot or --debug-dir.",
        it.cause, it.subject, build)};
    case file_not_found: return {"file-not-found", say("{}{} was not found, so nothing is called "
        "lost. Give it with --exe, --sysroot or --debug-dir.", it.subject, build)};
    case core_lacks_roots: return {"core-lacks-roots", say("A core lacks epoll registrations and "
        "memory that is marked MADV_DONTDUMP, so a block that only those hold is called lost.{}",
        it.bytes == 0 ? "" : say(" This one leaves out {} of writable memory, which may also "
        "just be untouched.", bytes))};
    case no_perf_map: return {"no-perf-map", 
        say("Generated code has no names. {}", runtime.how_to_name_code)};
    case no_line_numbers: return {"no-line-numbers",
        say("{} has no line numbers for this code. Build it with -g.", it.subject)};
    case no_debug_file: return {"no-debug-file", say("{} has no line numbers. They are in the "
        "debug file with build id {}{}", it.subject, it.build_id, way_to_lines(it))};
    case unread_debug_info: return {"unread-debug-info", say("The debug information of {} was "
        "not read in full, so lines or types are missing: {}.", it.subject, it.cause)};
    case no_holders: return {"no-holders", say("Holders were not looked for, or not to the "
        "end: {}.", it.cause)};
    case no_python_objects: return {"no-python-objects",
        say("The objects of {} were not read: {}.", it.subject, it.cause)};
    case type_hint_unused: return {"type-hint-unused",
        say("--type-hint {} had no effect: {}.", it.subject, it.cause)};
    case children_not_watched: return {"children-not-watched", say("Its children ({}{}{}) were "
        "not checked. Use --follow-children{}.", pids, more_pids,
        it.subject.empty() ? "" : ": " + it.subject, it.subject.empty() ? ", or --pid for one" : "")};
    case exec_not_watched: return {"exec-not-watched",
        "The program that it went on to run was not watched. Use --follow-children."};
    case process_not_watched: return {"process-not-watched", say("Process {}{}{} was not "
        "checked: {}.", pids, more_pids, it.subject.empty() ? "" : " (" + it.subject + ")", it.cause)};
    case children_missed: return {"children-missed", say("At least {} of the children that were "
        "started during the watch ended too soon to be watched. Under `heapspy run`, none is "
        "missed.", it.count)};
    case programs_skipped: return {"programs-skipped", say("--only left out {}: {}.",
        format_count(it.count, "program"), it.subject)};
    case not_followed: return {"not-followed", it.subject + " has LeakSanitizer, which fails under "
        "a tracer. So the processes and programs that it starts were not followed."};
    case left_running: return {"left-running", say("{} was still running after the program had "
        "ended, so it was let go, and not checked to its end. Have the program stop it and wait "
        "for it, or leave it out with --only.", it.subject)};
    case unsampled_in_fork: return {"unsampled-in-fork", say("Nothing points to {} in {} that "
        "a forked child may have made without being sampled, or may have inherited. --exact tells "
        "which.", bytes, format_count(it.count, "block"))};
    case late_attach: return {"late-attach", "A process is watched from some tens of milliseconds "
        "after its fork or exec, so what it allocated before that is missing, and so are processes "
        "that did not live that long."};
    case recording_gap: return {"recording-gap", say("The recording has {}, of {}: {}. Live "
        "blocks and totals were sent again afterwards, and are right.{}",
        format_count(it.count, "gap"), format_count(it.events, "event"), spans_text(it),
        it.subject.empty() ? "" : say(" {} lack that time.", it.subject))};
    case recording_too_large: return {"recording-too-large", say("The recording was read only "
        "as far as {}, where it reached the limit of {} of memory.", time, bytes)};
    case recording_damaged: return {"recording-damaged",
        say("The recording is damaged after {} ({}), so the report ends there.", time, it.cause)};
    case recording_cut_off: return {"recording-cut-off",
        say("The recording is cut off after {}, before the end of the watch.", time)};
    case recording_incomplete: return {"recording-incomplete", say("The recording is "
        "incomplete: its end could not be written to {} ({}).", it.subject, it.cause)};

    case scan_has_no_stacks: return {"scan-has-no-stacks", "A scan has no stacks for its blocks, "
        "and cannot tell whether what is still held keeps growing."};
    case no_types: return {"no-types", say("{} has no types, so holders are guessed from what "
        "looks like a pointer.{}", it.subject, way_to_types(it))};
    case uncollected_cycles: return {"uncollected-cycles", say("{} in {} Python objects is in "
        "cycles that only await the garbage collector, and is not lost.", bytes, it.count)};
    case abandoned_by_python: return {"abandoned-by-python", say("{} in {} is what Python does "
        "not free when it exits, such as interned strings and classes, and is not lost.", bytes,
        format_count(it.count, "block"))};
    case runtime_heap_unseen: return {"runtime-heap-unseen", say("heapspy does not see the "
        "objects in {}{}. Use {} for that.", runtime.heap,
        runtime.shares_module() ? "" : say(", or lines of {}", runtime.name), runtime.tool)};
    case only_new_blocks: return {"only-new-blocks",
        say("Only what was allocated during the watch, through {}, has a stack.", it.subject)};
    case detection_limit: return {"detection-limit",
        it.bytes_per_second == 0
        ? say("Steady growth of fewer than {} would not have shown.", format_count(it.count, "block"))
        : it.count == 0 ? say("A steady leak of under {} may not have shown.", rate)
        : say("A steady leak may not have shown if it was under {} on a quiet code path, or "
                 "under {} on the busiest.", format_count(it.count, "block"), rate)};
    case other: break;
  }
  // clang-format on
  return {"other",
          say("A later release of heapspy warns of something here. {} {}", it.subject, it.cause)};
}

}  // namespace

Notice worded(Notice notice) {
  if (notice.message.empty()) notice.message = wording_of(notice).words;
  return notice;
}

Notice reported_by(std::vector<int> pids, Notice notice) {
  notice.message = (pids.size() == 1 ? fmt::format("Process {}: ", pids.front())
                                     : fmt::format("{} processes: ", pids.size())) +
                   worded(notice).message;
  notice.reported_by = std::move(pids);
  return notice;
}

std::string_view name_of(NoticeKind kind) {
  return wording_of({kind}).name;
}

NoticeKind notice_kind_named(std::string_view name) {
  NoticeKind kind = NoticeKind::leftover;
  while (kind != NoticeKind::other && name_of(kind) != name)
    kind = static_cast<NoticeKind>(raw(kind) + 1);
  return kind;
}

}  // namespace heapspy
