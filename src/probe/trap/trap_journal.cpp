#include "probe/trap/trap_journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "attach/traced_tasks.h"
#include "base/descriptor.h"

namespace heapspy {
namespace {

constexpr std::size_t capacity = 1 << 17;
const TrapJournal* volatile active = nullptr;

}  // namespace

TrapJournal::TrapJournal(Pid pid) : pid_(pid) {
  changes_.reserve(capacity);
  equivalents_.reserve(capacity);
  active = this;
}

TrapJournal::~TrapJournal() {
  active = nullptr;
}

bool TrapJournal::record(Address address, bool is_trap, ByteView covered) {
  Change change{.address = address,
                .is_trap = is_trap,
                .size = static_cast<std::uint8_t>(covered.size()),
                .original = {}};
  if (changes_.size() == capacity || covered.size() > change.original.size()) return false;
  std::ranges::copy(covered, change.original.begin());
  changes_.push_back(change);
  return true;
}

bool TrapJournal::record_trap(Address address, ByteView covered) {
  return record(address, true, covered);
}

bool TrapJournal::record_copy(Address address, ByteView covered,
                              std::span<const DisplacedCode::Equivalent> equivalents) {
  if (equivalents_.size() + equivalents.size() > capacity || !record(address, false, covered))
    return false;
  equivalents_.insert(equivalents_.end(), equivalents.begin(), equivalents.end());
  return true;
}

void TrapJournal::strike(AddressRange range) {
  for (Change& change : changes_) {
    if (range.contains(change.address)) change.size = 0;
  }
  for (DisplacedCode::Equivalent& pair : equivalents_) {
    if (range.contains(pair.copy)) pair.copy = Address(~0ULL);
  }
}

std::optional<Address> TrapJournal::original_of(Address pc) const {
  const auto found = std::ranges::find(equivalents_, pc, &DisplacedCode::Equivalent::copy);
  return found != equivalents_.end() ? std::optional(found->original) : std::nullopt;
}

bool TrapJournal::undo(const StoppedThread& thread, bool copies_too) const {
  std::array<char, 32> path{};
  static_cast<void>(std::snprintf(path.data(), path.size(), "/proc/%d/mem", raw(thread.tid())));
  const Descriptor memory(open(path.data(), O_RDONLY | O_CLOEXEC));
  bool restored = static_cast<bool>(memory);
  // The latest first: where code was replaced, a place can have had two traps.
  for (auto change = changes_.rbegin(); change != changes_.rend(); ++change) {
    const Address place = instruction_at(change->address);
    const ByteView original = ByteView(change->original).first(change->size);
    decltype(change->original) found{};
    const auto holds = [&](ByteView bytes) {
      return pread(memory.get(), found.data(), change->size, static_cast<off_t>(place.value())) >
                 0 &&
             std::ranges::equal(ByteView(found).first(bytes.size()), bytes);
    };
    if (change->is_trap ? !holds(trap_instruction(change->address)) : !copies_too || !holds({}))
      continue;
    restored &= thread.try_write_code(place, original) && holds(original);
  }
  return restored;
}

void TrapJournal::restore_target_after_crash() {
  if (active == nullptr) return;
  static std::array<Tid, 2> first_and_last_thread{};
  const bool all_released = release_all_traced(active->pid_, [](StoppedThread& thread) {
    auto& [first, last] = first_and_last_thread;
    // After an exec, the journal is about another program.
    if (thread.kind() == StopKind::exec) return;
    if (tgkill(raw(active->pid_), raw(thread.tid()), 0) != 0) {
      active->undo(thread, false);
    } else {
      if (first == Tid{} && active->undo(thread, false)) first = thread.tid();
      last = thread.tid();
    }
    // heapspy may have moved the thread on from its trap before it crashed.
    const Address trap = thread.state().trap_address();
    const auto is_that_trap = [trap](const Change& change) {
      return change.is_trap && change.address == trap;
    };
    const bool at_trap = thread.kind() == StopKind::breakpoint;
    if (at_trap) thread.discard_signal();
    if (at_trap && std::ranges::any_of(active->changes_, is_that_trap)) {
      thread.set_pc(trap);
    } else if (const auto original = active->original_of(thread.state().pc())) {
      thread.set_pc(*original);
    }
  });
  // Either may have exited since.
  for (const Tid thread : first_and_last_thread) {
    const auto erase_copies = [](StoppedThread& stopped) { active->undo(stopped, true); };
    if (all_released && visit_thread(thread, erase_copies)) break;
  }
}

}  // namespace heapspy
