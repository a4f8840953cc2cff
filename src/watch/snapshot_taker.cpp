#include "watch/snapshot_taker.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attach/memory_limit.h"
#include "attach/remote_calls.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "base/units.h"
#include "probe/jump/gate_place.h"
#include "probe/jump/rehearsals.h"
#include "watch/own_memory.h"
#include "watch/signals.h"
#include "watch/snapshot_builder.h"

namespace heapspy {
namespace {

// On the slow side of what scripts/bench measures.
constexpr double fork_bytes_per_second = 25e9;
constexpr double copy_bytes_per_second = 1e9;
constexpr std::uint64_t least_spare_memory = 16 << 20;

class SnapshotTaker {
 public:
  SnapshotTaker(Target& target, const std::vector<MappingUsage>& usage, const SnapshotTerms& terms,
                Console& console, const SnapshotJob& job)
      : target_(target), usage_(usage), terms_(terms), console_(console), job_(job) {
    for (const MappingUsage& entry : usage) {
      anonymous_ += entry.anonymous;
      if (!entry.is_inherited && !entry.is_device)
        not_inherited_ += std::max(entry.anonymous, entry.resident);
    }
  }

  bool may_have_cloned() const { return may_have_cloned_; }

  void take() {
    target_.modules.refresh();
    objection_ = objection_to_clone();
    if (objection_) require_time_in_place();
    const BadPlace heap_code = find_heap_code(target_.modules);
    builder_.emplace(target_, usage_, heap_code, terms_.exiting);
    const StillWork work{heap_code,
                         [this](std::span<StoppedThread> threads) { while_stopped(threads); },
                         terms_.ends_events};
    if (terms_.probe != nullptr) {
      terms_.probe->hold_still(work);
    } else {
      work.run(Pause::avoiding(heap_code, target_.process, target_.longest_pause)->threads());
    }
  }

  void finish() {
    if (!clone_) return;
    clone_->label();
    fault_point("scan.cloned");
    const Process copy(clone_->pid());
    job_(builder_->build(copy),
         [this](std::string_view stage, double share) { check_on_clone(stage, share); });
  }

 private:
  Seconds time_for(std::uint64_t bytes, double per_second) const {
    return Seconds(static_cast<double>(bytes) / per_second);
  }
  bool fits(Seconds pause) const { return pause <= terms_.max_pause.value_or(Seconds::max()); }
  Seconds time_to_clone() const {
    return time_for(anonymous_, fork_bytes_per_second) +
           time_for(not_inherited_, copy_bytes_per_second);
  }

  std::optional<std::string> objection_to_clone() {
    if (!terms_.may_clone) return "trap breakpoints allow no clone of it";
    if (!fits(time_to_clone())) refuse_pause(time_to_clone(), "");
    if (std::ranges::any_of(usage_, &MappingUsage::has_fault_handler))
      return "it uses userfaultfd, which a clone could deadlock";
    // Each page that the process writes to meanwhile is copied.
    if (memory_to_spare(target_.process.pid()) < anonymous_ / 2 + least_spare_memory)
      return "memory is too short for a clone of it";
    gates_ = find_gate_places(target_);
    if (gates_.empty()) return "it has no spare code bytes to make a clone from";
    return objection_to_cloning(target_);
  }

  [[noreturn]] static void refuse_pause(Seconds pause, const std::string& because) {
    throw ScanAbandoned(
        fmt::format("it would pause the process for about {}{}; allow that with --max-pause",
                    format_duration(pause), because));
  }

  void require_time_in_place() const {
    const Seconds needed = time_for(anonymous_, terms_.job_bytes_per_second);
    if (!fits(needed)) refuse_pause(needed, ", since " + objection_.value_or(""));
  }

  void while_stopped(std::span<StoppedThread> threads) {
    const Stopwatch stopped;
    builder_->record_threads(threads);
    if (!objection_) try_to_clone(threads);
    if (clone_) return;
    require_time_in_place();
    job_(builder_->build(target_.process), [&](std::string_view /*stage*/, double /*share*/) {
      if (finish_is_requested()) throw ScanAbandoned("it was interrupted");
      check_own_memory();
      if (fits(stopped.elapsed() * 1.25)) return;
      throw ScanAbandoned(
          fmt::format("it did not fit in --max-pause, and {}", objection_.value_or("")));
    });
  }

  void try_to_clone(std::span<StoppedThread> threads) {
    objection_ = "the kernel would not clone it";
    const auto loan = RemoteCalls::arrange(target_.process, threads, gates_);
    if (!loan) return;
    builder_->copy_what_is_not_inherited();
    may_have_cloned_ = true;
    clone_ = RemoteCalls(target_.process, *loan).clone();
  }

  void check_own_memory() const {
    if (!terms_.max_own_memory || own_resident_bytes() <= *terms_.max_own_memory) return;
    throw ScanAbandoned(
        "it needs more memory than heapspy takes on a device; allow that with --scan always");
  }

  void check_on_clone(std::string_view stage, double share) {
    check_own_memory();
    if (!next_check_.passed()) return;
    next_check_ = Deadline(Seconds(0.02));
    if (finish_is_requested()) throw ScanAbandoned("it was interrupted");
    // The clone would keep its sockets open.
    if (target_.process.is_gone()) throw TargetGone();
    if (memory_to_spare(target_.process.pid()) < least_spare_memory)
      throw ScanAbandoned("memory ran short");
    if (console_.wants_progress())
      console_.show_progress(fmt::format("scanning: {}, {:.0f}%", stage, 100 * share));
  }

  Target& target_;
  const std::vector<MappingUsage>& usage_;
  const SnapshotTerms& terms_;
  Console& console_;
  const SnapshotJob& job_;
  std::uint64_t anonymous_ = 0;
  std::uint64_t not_inherited_ = 0;
  std::optional<std::string> objection_;
  std::vector<Address> gates_;
  std::optional<SnapshotBuilder> builder_;
  std::unique_ptr<MemoryClone> clone_;
  bool may_have_cloned_ = false;
  Deadline next_check_{Seconds(0.02)};
};

std::optional<std::string> obstacle_to(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const ScanAbandoned& reason) {
    return reason.what();
  } catch (const TargetError& error) {
    return error.what();
  } catch (const std::bad_alloc&) {
    return "heapspy ran out of memory";
  }
}

}  // namespace

SnapshotOutcome run_on_snapshot(Target& target, const std::vector<MappingUsage>& usage,
                                const SnapshotTerms& terms, Console& console,
                                const SnapshotJob& job) {
  SnapshotTaker taker(target, usage, terms, console, job);
  auto obstacle = obstacle_to([&] { taker.take(); });
  terms.after_pause();
  if (!obstacle) obstacle = obstacle_to([&] { taker.finish(); });
  return {obstacle, taker.may_have_cloned()};
}

}  // namespace heapspy
