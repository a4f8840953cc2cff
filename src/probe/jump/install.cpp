#include "probe/jump/install.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "attach/control_groups.h"
#include "attach/procfs.h"
#include "attach/refusal.h"
#include "attach/remote_calls.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "probe/jump/removal.h"
#include "probe/jump/start.h"
#include "target/gate_places.h"
#include "target/stack_check.h"

namespace heapspy {
namespace {

constexpr Seconds keep_trying_for{2};

// Another thread of the target took the address after the plan was made.
struct AddressTaken {};

std::string process_name(const Target& target) {
  return fmt::format("process {}", raw(target.process.pid()));
}

TargetError changed_meanwhile() {
  return {"the allocator's code changed while heapspy was attaching", "try again"};
}

// What is left of earlier stubs. If another heapspy has attached since this one first looked, what
// was read as the allocator's code may be its jumps. One that comes later still is seen in the
// pause.
std::vector<StubPiece> require_no_rival(const Target& target) {
  std::vector<StubPiece> pieces = find_stub_pieces(target.process, target.modules.memory_map());
  refuse_if_watched(target, pieces);
  for (const StubPiece& piece : pieces) {
    for (const StubPiece::Patch& patch : piece.patches) {
      if (piece.is_applied(target.process, patch)) throw changed_meanwhile();
    }
  }
  return pieces;
}

// Another heapspy may have unmapped them, and the process have used their addresses.
bool are_still_there(const Target& target, std::span<const StubPiece> leftovers) {
  return std::ranges::equal(leftovers,
                            find_stub_pieces(target.process, target.process.memory_map()),
                            [](const StubPiece& old, const StubPiece& now) {
                              return old.range == now.range && old.inode == now.inode;
                            });
}

std::vector<Address> require_gate_places(const Target& target) {
  std::vector<Address> gates = find_gate_places(target);
  if (!gates.empty()) return gates;
  if (target.process.is_gone()) throw TargetGone();
  throw TargetError(process_name(target) + " has no spare code bytes to set up the stub from",
                    "use --breakpoints trap");
}

// heapspy's kernel is the process's, and asking it here leaves the process untouched.
bool can_wipe_on_fork() {
  void* const page = mmap(nullptr, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  const bool can = madvise(page, page_size, MADV_WIPEONFORK) == 0;
  munmap(page, page_size);
  return can;
}

void require_resources(const Target& target) {
  if (!can_wipe_on_fork()) {
    throw TargetError(
        "jump breakpoints need MADV_WIPEONFORK, which gVisor and Linux before 4.14 lack",
        "use `heapspy scan`, or --breakpoints trap");
  }
  if (read_freezer(target.process.pid()) != Freezer::thawed)
    throw frozen_error(target.process.pid());
  const bool has_descriptor = target.process.can_open_descriptor();
  if (!has_descriptor || !target.process.can_map(stub::region_size + 2 * stub::island_size)) {
    throw TargetError(fmt::format("{} is at its {} limit", process_name(target),
                                  has_descriptor ? "address-space" : "descriptor"),
                      "raise that with prlimit, or use --breakpoints trap");
  }
}

void require_allowed_calls(Target& target, Pause& pause, Tid borrowed) {
  const auto refusal =
      target.permission.refusal(CallPurpose::installing, pause.threads(), borrowed);
  if (!refusal) return;
  throw TargetError(fmt::format("jump breakpoints could get {} killed: {}", process_name(target),
                                refusal->cause()),
                    std::string(refusal->remedy()));
}

void map_at(RemoteCalls& calls, Address address, std::uint64_t size, std::uint64_t protection,
            std::uint64_t flags, std::uint64_t offset) {
  const auto file = static_cast<std::uint64_t>(calls.memory_file_number());
  const long result =
      calls.call(SYS_mmap, {address.value(), size, protection, flags, file, offset});
  if (result == -EEXIST) throw AddressTaken();
  if (result == -EAGAIN) {
    throw TargetError(
        "the process locks all its memory (mlockall), and its limit on locked memory leaves no "
        "room "
        "for the stub",
        "raise that with prlimit --memlock, or use --breakpoints trap", EAGAIN);
  }
  if (const int code = static_cast<int>(-result); result < 0) {
    throw TargetError("the process cannot map the stub: " + errno_text(code),
                      "use --breakpoints trap", code);
  }
  // Before Linux 4.17, MAP_FIXED_NOREPLACE is only a hint.
  if (Address(result) != address) {
    calls.call(SYS_munmap, {static_cast<std::uint64_t>(result), size});
    throw AddressTaken();
  }
  fault_point("install.mapped");
}

void map_region(RemoteCalls& calls, Address region, int placing) {
  constexpr int read_write = PROT_READ | PROT_WRITE;
  const Address own = region + offsetof(stub::Region, own);
  constexpr std::size_t in_flight = offsetof(stub::Region, in_flight);
  // A stub that is reused keeps its count of the calls that are still in it.
  const bool is_reused = placing == MAP_FIXED;
  map_at(calls, region, is_reused ? in_flight : stub::region_size, read_write, MAP_SHARED | placing,
         0);
  if (!is_reused) {
    map_at(calls, region + in_flight, stub::region_size - in_flight, read_write,
           MAP_PRIVATE | MAP_FIXED, in_flight);
  }
  // The stub cannot be removed without its header, so no stray pointer may write there.
  map_at(calls, region, stub::largest_page, PROT_READ, MAP_SHARED | MAP_FIXED, 0);
  map_at(calls, own, stub::largest_page, read_write, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, 0);
  if (calls.call(SYS_madvise, {own.value(), stub::largest_page, MADV_WIPEONFORK}) != 0) {
    throw TargetError("the process may not use MADV_WIPEONFORK", "use --breakpoints trap");
  }
}

void map_stub(RemoteCalls& calls, const StubPlan& plan, InstalledStub& stub) {
  const auto offset_of = [](std::size_t island) {
    return stub::region_size + island * stub::island_size;
  };
  // The file is filled first, so that any mapping of it has a header for `clean` to read.
  const Descriptor file = calls.create_memory_file();
  for (std::size_t index = 0; index < plan.islands.size(); ++index) {
    const Bytes& image = plan.islands[index].image;
    if (pwrite(file.get(), image.data(), image.size(), static_cast<off_t>(offset_of(index))) !=
        std::ssize(image)) {
      throw TargetError("cannot fill the stub's memory: " + errno_text(errno), "", errno);
    }
  }
  const int placing = plan.replaces_leftovers ? MAP_FIXED : MAP_FIXED_NOREPLACE;
  if (!stub.region) {
    auto region = std::make_unique<SharedRegion>(file, offset_of(plan.islands.size()));
    map_region(calls, plan.region, placing);
    stub.address = plan.region;
    stub.region = std::move(region);
  }
  for (std::size_t index = 0; index < plan.islands.size(); ++index) {
    map_at(calls, plan.islands[index].address, stub::island_size, PROT_READ | PROT_EXEC,
           MAP_PRIVATE | placing, offset_of(index));
    stub.islands.push_back(plan.islands[index].address);
  }
}

std::vector<AddressRange> insides_of_patches(const StubPlan& plan) {
  std::vector<AddressRange> ranges;
  for (const StubPlan::Patch& patch : plan.patches) {
    const Address start = patch.prologue.original.start;
    ranges.push_back({start + 1, start + jump_length});
  }
  return ranges;
}

void apply(Pause& pause, const StubPlan::Patch& patch) {
  const Address start = patch.prologue.original.start;
  for (StoppedThread& thread : pause.threads()) {
    const Address pc = thread.state().pc();
    if (pc <= start || pc >= start + jump_length) continue;
    if (const auto copy = patch.prologue.copy_of(pc)) thread.set_pc(*copy);
  }
  pause.threads().front().write_code(start, patch.jump);
  fault_point("install.patched");
}

// False if this is a bad moment, and nothing was changed.
bool try_to_install(Target& target, Pause& pause, const StubPlan& plan,
                    std::span<const Address> gates, InstalledStub& stub) {
  for (const StubPlan::Patch& patch : plan.patches) {
    if (target.process.read_bytes(patch.prologue.original.start, jump_length) == patch.original) {
      continue;
    }
    if (!stub.region)
      refuse_if_watched(target, find_stub_pieces(target.process, target.process.memory_map()));
    throw changed_meanwhile();
  }
  for (const stub::Swaps::Swap& swap : plan.swaps) {
    if (target.process.read<std::uint64_t>(Address(swap.slot)) != swap.original ||
        (swap.outer_slot != swap.slot &&
         target.process.read<std::uint64_t>(Address(swap.outer_slot)) == swap.original))
      throw PointersChanged();
  }
  // The stub reads through the thread pointer.
  const auto has_thread_pointer = [&](const StoppedThread& thread) {
    return thread.state().has_thread_pointer(target.process);
  };
  if (!std::ranges::all_of(pause.threads(), has_thread_pointer) ||
      will_return_into(target, pause, insides_of_patches(plan))) {
    return false;
  }
  const auto borrowed = RemoteCalls::arrange(target.process, pause.threads(), gates);
  if (!borrowed) return false;
  require_allowed_calls(target, pause, borrowed->thread.tid());
  const auto allows = [&](CallPurpose purpose) {
    return !target.permission.refusal(purpose, pause.threads(), borrowed->thread.tid());
  };
  stub.may_wait = allows(CallPurpose::waiting);
  stub.may_copy_stacks = allows(CallPurpose::copying_stacks);
  {
    RemoteCalls calls(target.process, *borrowed);
    map_stub(calls, plan, stub);
  }
  target.process.write(plan.region + offsetof(stub::Region, own.claimed),
                       bytes_of(std::array<std::uint8_t, 2>{1, 1}));  // And is_original.
  fault_point("install.claimed");
  for (const StubPlan::Patch& patch : plan.patches) apply(pause, patch);
  for (const stub::Swaps::Swap& swap : plan.swaps) {
    target.process.write(Address(swap.slot), bytes_of(swap.entry));
    fault_point("install.swapped");
  }
  stub.hook_count += plan.hook_count();
  for (const StoppedThread& thread : pause.threads()) {
    if (thread.tid() == leader_of(target.process.pid()))
      stub.main_thread_pointer = thread.state().thread_pointer();
  }
  return true;
}

}  // namespace

void check_stub_fits(Target& target, std::span<const Hook> hooks) {
  require_resources(target);
  require_gate_places(target);
  plan_stub(target, hooks, {});
}

void check_calls_are_allowed(Target& target) {
  target.permission.survey();
  // With no filter to read, a transfer is not worth interrupting.
  const auto is_in_transfer = [](Tid tid) {
    return Transfer::of(tid, blocking_call_of(tid)).has_value();
  };
  if (!target.permission.has_filters() &&
      std::ranges::any_of(list_threads(target.process.pid()), is_in_transfer))
    return;
  target.while_paused(
      [&](Pause& pause) { require_allowed_calls(target, pause, pause.threads().front().tid()); });
}

bool InstalledStub::is_in_island(Address code) const {
  return std::ranges::any_of(islands,
                             [code](Address island) { return code - island < stub::island_size; });
}

void install_hooks(Target& target, std::span<const Hook> hooks, InstalledStub& stub) {
  require_resources(target);
  SharedRegion::prepare();
  for (const Deadline deadline(keep_trying_for); !deadline.passed(); nap(Seconds(0.005))) {
    target.modules.refresh();
    const auto leftovers = stub.region ? std::vector<StubPiece>() : require_no_rival(target);
    const StubPlan plan = stub.region ? plan_extension(target, hooks, stub.address, stub.hook_count)
                                      : plan_stub(target, hooks, leftovers);
    const std::vector<Address> gates = require_gate_places(target);
    target.permission.survey();
    try {
      bool is_installed = false;
      target.while_paused([&](Pause& pause) {
        is_installed = (!plan.replaces_leftovers || are_still_there(target, leftovers)) &&
                       try_to_install(target, pause, plan, gates, stub);
      });
      if (is_installed) return;
    } catch (const AddressTaken&) {
      continue;  // What was mapped does no harm, and goes with the rest.
    }
  }
  throw TargetError(
      fmt::format("found no safe moment to patch {}: it has no C library's threads, none of its "
                  "threads can make heapspy's system calls from where it is, or a signal handler "
                  "keeps running on top of its allocator's first instructions",
                  process_name(target)),
      "try again, or use --breakpoints trap");
}

}  // namespace heapspy
