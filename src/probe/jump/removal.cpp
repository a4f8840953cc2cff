#include "probe/jump/removal.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "attach/relatives.h"
#include "attach/remote_calls.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/units.h"
#include "probe/jump/gate_place.h"
#include "probe/jump/rehearsals.h"
#include "probe/jump/stack_check.h"
#include "probe/stub/layout.h"

namespace heapspy {
namespace {

constexpr Seconds wait_for_threads_to_leave{1};

// What one process holds.
struct Traces {
  std::vector<StubPiece> pieces;
  std::vector<CodeCave> gates;
  std::vector<std::uint32_t> clones;

  // Clones take too long to find for a pause.
  explicit Traces(const Target& target, bool with_clones = true)
      : pieces(find_stub_pieces(target.process, target.modules.memory_map())),
        gates(find_abandoned_gates(target)) {
    if (with_clones) clones = list_finished_clones(target.process.pid());
  }

  bool empty() const { return pieces.empty() && gates.empty() && clones.empty(); }

  bool has_patches(const Process& process) const {
    return std::ranges::any_of(pieces, [&](const StubPiece& piece) {
      return std::ranges::any_of(piece.patches, [&](const StubPiece::Patch& patch) {
        return piece.is_applied(process, patch);
      });
    });
  }

  std::vector<AddressRange> code() const {
    std::vector<AddressRange> ranges;
    for (const StubPiece& piece : pieces) {
      if (!piece.is_region) ranges.push_back(piece.range);
    }
    for (const CodeCave& gate : gates) {
      ranges.push_back({gate.range.start, gate.range.start + CallGate::size});
    }
    return ranges;
  }
};

void unpatch(Pause& pause, const StubPiece& piece) {
  const Process& process = pause.process();
  if (piece.is_region) {
    process.write(piece.range.start + offsetof(stub::Region, own), bytes_of(stub::Private{}));
  }
  for (const StubPiece::Patch& patch : piece.patches) {
    if (!piece.is_applied(process, patch)) continue;
    process.write(patch.address, patch.original);
    fault_point("remove.unpatched");
  }
}

class Remover {
 public:
  Remover(Target& target, const RemovalOptions& options) : target_(target), options_(options) {}

  // Why something is left, if it is.
  std::optional<std::string> run() {
    clones_ = list_finished_clones(target_.process.pid());
    objection_ = objection_to_removing(target_, !clones_.empty());
    const Deadline deadline(wait_for_threads_to_leave);
    for (Seconds delay(0.001);; delay *= 2) {
      auto obstacle = attempt();
      if (!obstacle || objection_ || deadline.passed()) return obstacle;
      options_.meanwhile();
      nap(std::min(delay, deadline.remaining()));
      target_.modules.refresh();
    }
  }

 private:
  std::optional<std::string> attempt() {
    Pause pause(target_.process, target_.longest_pause);
    // Until the pause, another heapspy could have come or gone.
    const Traces traces(target_, false);
    refuse_if_watched(target_, traces.pieces, options_.own_inode);
    for (const StubPiece& piece : traces.pieces) unpatch(pause, piece);
    if (is_in_use(target_, pause, traces.code())) return "a thread is still inside it";

    for (const CodeCave& gate : traces.gates) {
      target_.process.write(gate.range.start, gate.original_bytes(CallGate::size));
    }
    if (traces.pieces.empty() && clones_.empty()) return std::nullopt;
    if (objection_) return objection_;
    const auto loan =
        RemoteCalls::arrange(target_.process, pause.threads(), find_gate_places(target_));
    if (!loan) return "no thread was free to unmap it";
    RemoteCalls calls(target_.process, *loan);
    for (const StubPiece& piece : traces.pieces) {
      const long result = calls.call(SYS_munmap, {piece.range.start.value(), piece.range.size()});
      if (result != 0) return "munmap failed: " + errno_text(static_cast<int>(-result));
      fault_point("remove.unmapped");
    }
    for (const std::uint32_t clone : clones_) calls.call(SYS_wait4, {clone, 0, __WCLONE | WNOHANG});
    return std::nullopt;
  }

  Target& target_;
  const RemovalOptions& options_;
  std::vector<std::uint32_t> clones_;
  std::optional<std::string> objection_;
};

std::string describe_leftovers(const Target& target, const Traces& traces, const std::string& why) {
  if (traces.pieces.empty() && traces.gates.empty()) {
    return fmt::format(
        "Process {0} keeps a zombie child named heapspy, because {1}. It does no harm; `heapspy "
        "clean --pid {0}` removes it.",
        raw(target.process.pid()), why);
  }
  std::uint64_t bytes = traces.gates.size() * CallGate::size;
  for (const StubPiece& piece : traces.pieces) bytes += piece.range.size();
  const bool patched = traces.has_patches(target.process);
  return fmt::format(
      "The dormant stub ({}) stays mapped in process {}, {}, because {}. It does no harm; "
      "`heapspy clean --pid {}` or the next attach deals with it.",
      format_bytes(static_cast<double>(bytes)), raw(target.process.pid()),
      patched ? "and its allocator still jumps through it" : "with the allocator restored", why,
      raw(target.process.pid()));
}

void clean_one(Target& target, const RemovalOptions& options, Removal& removal) {
  std::optional<std::string> obstacle;
  try {
    obstacle = Remover(target, options).run();
  } catch (const TargetError& error) {
    obstacle = error.what();
  }
  target.modules.refresh();
  if (target.process.is_gone()) return;
  // The verdict comes from looking again, not from what was attempted.
  if (const Traces traces(target); traces.empty()) {
    removal.cleaned.push_back(target.process.pid());
  } else {
    removal.leftovers.push_back(
        describe_leftovers(target, traces, obstacle.value_or("it could not be removed")));
  }
}

bool maps_any(Pid pid, const std::set<std::uint64_t>& inodes) {
  return std::ranges::any_of(read_memory_map(pid), [&](const Mapping& mapping) {
    return mapping.path == RemoteCalls::memory_file_path && inodes.contains(mapping.inode);
  });
}

// A child that has been cleaned can no longer hand the stub on, so the rounds come to an end.
void clean_heirs(const Process& ancestor, const std::set<std::uint64_t>& inodes, bool had_gate,
                 Removal& removal) {
  constexpr int most_rounds = 100;
  std::set<Pid> visited;
  bool found_any = true;
  for (int round = 0; found_any && round < most_rounds; ++round) {
    found_any = false;
    for (const auto [pid, is_descendant] :
         list_younger_processes(ancestor.pid(), ancestor.start_time())) {
      if (!visited.insert(pid).second || !((is_descendant && had_gate) || maps_any(pid, inodes)) ||
          borrows_parents_memory(pid)) {
        continue;
      }
      found_any = true;
      try {
        Target heir(pid);
        const Traces traces(heir, false);
        // Another heapspy has the file mapped too, and may be watching a child.
        const bool is_heir =
            !traces.gates.empty() || !std::ranges::all_of(traces.pieces, &StubPiece::is_region);
        const bool is_watched = std::ranges::any_of(
            traces.pieces, [](const StubPiece& piece) { return piece.watcher.has_value(); });
        if (is_heir && !is_watched) clean_one(heir, {}, removal);
      } catch (const TargetError& error) {
        if (!maps_any(pid, inodes)) continue;
        removal.leftovers.push_back(fmt::format(
            "Process {} inherited the dormant stub, and keeps it: {}.", raw(pid), error.what()));
      }
    }
  }
}

}  // namespace

void refuse_if_watched(const Target& target, std::span<const StubPiece> pieces,
                       std::uint64_t own_inode) {
  for (const StubPiece& piece : pieces) {
    if (!piece.watcher || piece.inode == own_inode) continue;
    throw TargetError(fmt::format("process {} is already watched by another heapspy (pid {})",
                                  raw(target.process.pid()), *piece.watcher),
                      "stop that one first");
  }
}

Removal remove_stub(Target& target, const RemovalOptions& options) {
  Removal removal;
  target.modules.refresh();
  const Traces traces(target);
  refuse_if_watched(target, traces.pieces, options.own_inode);
  if (!traces.empty()) clean_one(target, options, removal);
  removal.still_patched = !removal.leftovers.empty() && traces.has_patches(target.process);

  std::set<std::uint64_t> inodes;
  if (options.own_inode != 0) inodes.insert(options.own_inode);
  // The other children of a process that is being watched are its watcher's business.
  if (options.own_inode != 0 ||
      std::ranges::none_of(traces.pieces, &StubPiece::is_inherited_from_live_watch)) {
    for (const StubPiece& piece : traces.pieces) inodes.insert(piece.inode);
  }
  if (!inodes.empty() || !traces.gates.empty()) {
    clean_heirs(target.process, inodes, !traces.gates.empty(), removal);
  }
  return removal;
}

}  // namespace heapspy
