#include "probe/jump/removal.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "attach/follower.h"
#include "attach/relatives.h"
#include "attach/remote_calls.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "probe/jump/swapped_pointers.h"
#include "probe/stub/layout.h"
#include "probe_arch/displaced_code.h"
#include "target/finisher_removal.h"
#include "target/gate_places.h"
#include "target/stack_check.h"

namespace heapspy {
namespace {

// Between two pauses. Nothing enters the stub any more, so a thread needs only a turn to leave.
constexpr Seconds shortest_wait_to_leave{0.03};
constexpr Seconds longest_wait_to_leave{1};

// What one process holds.
struct Traces {
  std::vector<StubPiece> pieces;
  std::vector<CodeCave> gates;

  explicit Traces(const Target& target)
      : pieces(find_stub_pieces(target.process, target.modules.memory_map())),
        gates(find_abandoned_gates(target)) {}

  bool empty() const { return pieces.empty() && gates.empty(); }

  // Another heapspy may be attaching as soon as a stub has gone.
  void leave_out_newer_than(const Traces& before) {
    std::erase_if(pieces, [&](const StubPiece& piece) {
      return std::ranges::count(before.pieces, piece.inode, &StubPiece::inode) == 0;
    });
    std::erase_if(gates, [&](const CodeCave& gate) {
      return std::ranges::count(before.gates, gate.range, &CodeCave::range) == 0;
    });
  }

  bool has_patches(const Process& process) const {
    return std::ranges::any_of(pieces, [&](const StubPiece& piece) {
      return (piece.swaps && has_swaps_applied(process, *piece.swaps)) ||
             std::ranges::any_of(piece.patches, [&](const StubPiece::Patch& patch) {
               return piece.is_applied(process, patch);
             });
    });
  }

  // False if something may still lead into the stub: a piece cannot be read, or a debugger has put
  // its own breakpoint over a patch, and will put the patch back.
  bool is_accounted_for(const Process& process) const {
    return std::ranges::all_of(pieces, [&](const StubPiece& piece) {
      return piece.kind != StubPiece::Kind::unknown &&
             std::ranges::none_of(piece.patches, [&](const StubPiece::Patch& patch) {
               const Bytes now = process.read_bytes(patch.address, patch.original.size());
               return now != patch.original && now.size() == patch.original.size() &&
                      (target_of_jump(now, patch.address) ||
                       std::ranges::equal(trap_instruction(patch.address),
                                          ByteView(now).first(trap_length)));
             });
    });
  }

  // In a forked child, only the lanes of `threads` count: the others' calls stayed in the parent.
  bool has_calls_in_flight(const Process& process, std::span<const StoppedThread> threads) const {
    return std::ranges::any_of(pieces, [&](const StubPiece& piece) {
      if (!piece.is_region() || piece.range.size() != stub::region_size) return false;
      const auto own = process.read<stub::Private>(piece.range.start + offsetof(stub::Region, own));
      const auto lanes = process.read<decltype(stub::Region::in_flight)>(
          piece.range.start + offsetof(stub::Region, in_flight));
      if (!own || !lanes) return true;
      if (own->is_original != 0) return std::ranges::any_of(*lanes, &stub::InFlight::calls);
      return std::ranges::any_of(threads, [&](const StoppedThread& thread) {
        return lanes->at(stub::lane_of(thread.state().thread_pointer().value())).calls != 0;
      });
    });
  }

  std::vector<AddressRange> code() const {
    std::vector<AddressRange> ranges;
    for (const StubPiece& piece : pieces) {
      if (!piece.is_region()) ranges.push_back(piece.range);
    }
    for (const CodeCave& gate : gates) {
      ranges.push_back({gate.range.start, gate.range.start + CallGate::size});
    }
    return ranges;
  }
};

void unpatch(Pause& pause, const StubPiece& piece) {
  const Process& process = pause.process();
  // The region stays claimed, so that its owner keeps rivals out until it has finished.
  if (piece.is_region())
    process.write(piece.range.start + offsetof(stub::Region, own.armed), bytes_of(std::uint8_t{0}));
  for (const StubPiece::Patch& patch : piece.patches) {
    if (!piece.is_applied(process, patch)) continue;
    pause.threads().front().write_code(patch.address, patch.original);
    fault_point("remove.unpatched");
  }
}

class Remover {
 public:
  Remover(Target& target, const RemovalOptions& options) : target_(target), options_(options) {}

  // Why something is left, if it is.
  std::optional<std::string> run() {
    // A pause may catch a thread in code that cannot be unwound, where any stale word on its stack
    // has to count as a way back into the stub.
    constexpr int most_attempts = 4;
    auto reason = attempt();
    const Deadline deadline(longest_wait_to_leave);
    for (int attempts = 1; reason && !is_final_ && attempts < most_attempts && !deadline.passed();
         ++attempts) {
      let_threads_leave(deadline);
      target_.modules.refresh();
      reason = attempt();
    }
    return reason;
  }

 private:
  void let_threads_leave(const Deadline& deadline) {
    const Traces traces(target_);
    for (const Deadline turn(shortest_wait_to_leave); !deadline.passed(); nap(Seconds(0.002))) {
      options_.meanwhile();
      if (turn.passed() && !traces.has_calls_in_flight(target_.process, {})) return;
    }
  }

  std::optional<std::string> for_good(std::string_view reason) {
    is_final_ = true;
    return std::string(reason);
  }

  std::optional<std::string> attempt() {
    std::optional<std::string> reason;
    target_.permission.survey();
    const auto remove = [&](Pause& pause) {
      // Until the pause, another heapspy could have come or gone, unless this one has kept it out.
      if (options_.own_inode == 0) target_.modules.refresh();
      reason = remove_during(pause);
    };
    target_.while_paused(remove, {.meanwhile = options_.meanwhile});
    return reason;
  }

  std::optional<std::string> remove_during(Pause& pause) {
    const Traces traces(target_);
    refuse_if_watched(target_, traces.pieces, options_.own_inode);
    for (const StubPiece& piece : traces.pieces) unpatch(pause, piece);
    std::optional<std::string_view> why_kept;
    for (const StubPiece& piece : traces.pieces) {
      if (const auto reason = piece.swaps ? undo_swaps(pause, *piece.swaps) : std::nullopt)
        why_kept = reason;
    }
    if (why_kept) return for_good(*why_kept);
    if (!traces.is_accounted_for(target_.process))
      return for_good("something else has changed the stub or one of its patches");
    const std::vector<AddressRange> code = traces.code();
    pause.move_on_from(
        [&](const StoppedThread& thread) { return any_contains(code, thread.state().pc()); });
    const auto is_about_to_be_called = [&](const StubPiece& piece) {
      return piece.swaps && holds_swapped_pointer(target_, pause, *piece.swaps);
    };
    if (traces.has_calls_in_flight(target_.process, pause.threads()) ||
        is_in_use(target_, pause, code) ||
        std::ranges::any_of(traces.pieces, is_about_to_be_called))
      return "a thread is still inside it, or a fiber is";

    for (const CodeCave& gate : traces.gates) {
      pause.threads().front().erase_code(gate.range.start, gate.original_bytes(CallGate::size));
    }
    if (traces.pieces.empty()) return std::nullopt;
    const auto borrowed =
        RemoteCalls::arrange(target_.process, pause.threads(), find_gate_places(target_));
    if (!borrowed) return "no thread was free to unmap it";
    if (const auto refusal = target_.permission.refusal(CallPurpose::removing, pause.threads(),
                                                        borrowed->thread.tid()))
      return for_good(refusal->cause());
    RemoteCalls calls(target_.process, *borrowed);
    for (const StubPiece& piece : traces.pieces) {
      const long result = calls.call(SYS_munmap, {piece.range.start.value(), piece.range.size()});
      if (result != 0) return "munmap failed: " + errno_text(static_cast<int>(-result));
      fault_point("remove.unmapped");
    }
    return std::nullopt;
  }

  Target& target_;
  const RemovalOptions& options_;
  bool is_final_ = false;
};

Notice describe_leftovers(const Target& target, const Traces& traces, const std::string& why) {
  std::uint64_t bytes = traces.gates.size() * CallGate::size;
  for (const StubPiece& piece : traces.pieces) bytes += piece.range.size();
  return {
      .kind = traces.has_patches(target.process) ? NoticeKind::patches_left : NoticeKind::stub_left,
      .cause = why,
      .bytes = bytes,
      .pids = {raw(target.process.pid())}};
}

void clean_one(Target& target, const Traces& before, const RemovalOptions& options,
               Removal& removal) {
  std::optional<std::string> reason;
  try {
    reason = Remover(target, options).run();
  } catch (const TargetError& error) {
    reason = error.what();
  }
  target.modules.refresh();
  if (target.process.is_gone()) return;
  // The verdict comes from looking again, not from what was attempted.
  Traces traces(target);
  if (!reason) traces.leave_out_newer_than(before);
  if (traces.empty()) {
    removal.cleaned.push_back(target.process.pid());
  } else {
    removal.leftovers.push_back(
        describe_leftovers(target, traces, reason.value_or("it could not be removed")));
  }
}

bool maps_any(Pid pid, const std::set<std::uint64_t>& inodes) {
  return std::ranges::any_of(read_memory_map(pid), [&](const Mapping& mapping) {
    return mapping.path == RemoteCalls::memory_file_path && inodes.contains(mapping.inode);
  });
}

// A child that has been cleaned can no longer hand the stub on, so the rounds come to an end.
void clean_children(const Target& parent, const std::set<std::uint64_t>& inodes, bool had_gate,
                    Removal& removal) {
  const Process& ancestor = parent.process;
  constexpr int most_rounds = 100;
  const Deadline transfers_deadline(longest_wait_for_transfers);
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
        Target child(pid);
        child.permission.trust_as(parent.permission);
        const Traces traces(child);
        const bool is_watched = std::ranges::any_of(
            traces.pieces, [](const StubPiece& piece) { return piece.watcher.has_value(); });
        // A fork of heapspy, such as a report job, has the region and no island.
        const bool has_stub =
            !traces.gates.empty() || !std::ranges::all_of(traces.pieces, &StubPiece::is_region);
        if (!has_stub || is_watched) continue;
        clean_one(child, traces, {}, removal);
        std::ranges::move(remove_finishers(child, transfers_deadline),
                          std::back_inserter(removal.leftovers));
      } catch (const TargetError& error) {
        if (!maps_any(pid, inodes)) continue;
        removal.leftovers.push_back(
            {.kind = NoticeKind::stub_left_in_child, .cause = error.what(), .pids = {raw(pid)}});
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
  if (!traces.empty() && !target.process.is_gone()) clean_one(target, traces, options, removal);
  // What is left may be the stub of a heapspy that was attaching at that moment.
  if (!removal.leftovers.empty() && options.own_inode == 0)
    refuse_if_watched(target, Traces(target).pieces);
  removal.still_patched = !removal.leftovers.empty() && traces.has_patches(target.process);

  // A child that has a watcher of its own is cleaned by that.
  const Follower* const follower = target.process.follower();
  if (follower != nullptr && follower->has_handed_over_all()) return removal;
  std::set<std::uint64_t> inodes;
  if (options.own_inode != 0) inodes.insert(options.own_inode);
  // The other children of a process that is being watched are its watcher's business.
  if (options.own_inode != 0 ||
      std::ranges::none_of(traces.pieces, &StubPiece::is_inherited_from_live_watch)) {
    for (const StubPiece& piece : traces.pieces) inodes.insert(piece.inode);
  }
  if (!inodes.empty() || !traces.gates.empty()) {
    clean_children(target, inodes, !traces.gates.empty(), removal);
  }
  return removal;
}

}  // namespace heapspy
