#include "watch/maintenance.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "attach/pause.h"
#include "attach/refusal.h"
#include "base/error.h"
#include "probe/hook_set.h"
#include "probe/jump/removal.h"
#include "probe/jump/start.h"
#include "probe_arch/displaced_code.h"
#include "target/finisher_removal.h"

namespace heapspy {

std::vector<Notice> tidy_up_after_pauses(Target& target) {
  if (!target.interrupted_calls.has_changed_any()) return {};
  target.modules.refresh();
  // A heapspy that is watching removes the finishers when it detaches.
  const bool is_watched =
      std::ranges::any_of(find_stub_pieces(target.process, target.modules.memory_map()),
                          [](const StubPiece& piece) { return piece.watcher.has_value(); });
  return is_watched ? target.interrupted_calls.take_notices() : remove_finishers(target);
}

void tidy_up_after_refusal(Target& target, Console& console) {
  for (const Notice& notice : tidy_up_after_pauses(target)) console.say(worded(notice).message);
}

std::vector<std::string> examine(std::optional<Pid> pid, const DebugSearch& debug_search,
                                 bool trusts_seccomp) {
  const std::string calls =
      fmt::format("Jump breakpoints have the process make these system calls: {}.",
                  fmt::join(CallPermission::calls(), ", "));
  if (!pid) {
    std::vector<std::string> lines = {describe_right_to_trace() +
                                      ". With --pid, this checks one process in full."};
    if (has_jump_breakpoints) lines.push_back(calls);
    return lines;
  }
  Target target(*pid);
  if (trusts_seccomp) target.permission.trust_filters();
  check_right_to_trace(target.process);
  const auto pieces = find_stub_pieces(target.process, target.modules.memory_map());
  refuse_if_watched(target, pieces);
  DebugFiles debug_files(debug_search);
  debug_files.add_root(target.process.open_root());
  ScriptFrames script_frames;
  HookSet hooks(target, debug_files, {}, jump_length, script_frames);
  if (has_jump_breakpoints) {
    check_stub_fits(target, hooks.all());
    try {
      check_calls_are_allowed(target);
    } catch (const TargetError&) {
      Console console;
      tidy_up_after_refusal(target, console);
      throw;
    }
    // This changes nothing, and shows which of a runtime's own functions a watch would hook.
    hooks.add_swaps([](std::span<const Hook> /*swaps*/) { return true; });
  }
  const std::vector<Notice> leftovers = tidy_up_after_pauses(target);

  const auto is_watched = [](const Hook& hook) { return !hook.signature.may_restrict(); };
  std::vector<std::string> lines = {
      fmt::format("heapspy can attach to process {}, and would watch {} functions of {}.",
                  raw(*pid), std::ranges::count_if(hooks.all(), is_watched), hooks.allocator())};
  if (target.permission.has_filters()) lines.push_back(calls);
  for (const Notice& notice : hooks.blind_spots()) lines.push_back(worded(notice).message);
  for (const Notice& notice : leftovers) lines.push_back(worded(notice).message);
  if (!pieces.empty()) {
    lines.emplace_back("It holds the dormant stub of an earlier heapspy, which attaching removes.");
  }
  return lines;
}

std::vector<std::string> clean(Pid pid, bool trusts_seccomp) {
  Target target(pid);
  if (trusts_seccomp) target.permission.trust_filters();
  check_right_to_trace(target.process);
  const bool had_finishers = has_finishers(target);
  Removal removal = remove_stub(target);
  std::ranges::move(remove_finishers(target), std::back_inserter(removal.leftovers));
  std::vector<std::string> lines;
  for (const Notice& notice : removal.leftovers) lines.push_back(worded(notice).message);
  if (!lines.empty()) throw TargetError(fmt::to_string(fmt::join(lines, " ")), "");
  for (const Pid cleaned : removal.cleaned) {
    lines.push_back(fmt::format("Removed the stub from process {}.", raw(cleaned)));
  }
  if (lines.empty() && had_finishers)
    lines.push_back(fmt::format("Removed heapspy's code from process {}.", raw(pid)));
  if (lines.empty())
    lines.push_back(fmt::format("Process {} holds nothing of heapspy's.", raw(pid)));
  return lines;
}

}  // namespace heapspy
