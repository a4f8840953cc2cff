#include "probe/trap/trap_journal.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "attach/traced_tasks.h"
#include "probe_arch/displaced_code.h"

namespace heapspy {
namespace {

constexpr std::size_t capacity = 1 << 17;
const TrapJournal* volatile active = nullptr;

}  // namespace

TrapJournal::TrapJournal(Pid pid) : pid_(pid) {
  entries_.reserve(capacity);
  active = this;
}

TrapJournal::~TrapJournal() {
  active = nullptr;
}

bool TrapJournal::record(Address address, std::uint8_t original) {
  if (entries_.size() == capacity) return false;
  entries_.push_back({address, original});
  return true;
}

bool TrapJournal::lift_all_in(Tid task) const {
  std::array<char, 32> path{};
  fmt::format_to_n(path.data(), path.size() - 1, "/proc/{}/mem", raw(task));
  const Descriptor memory(open(path.data(), O_RDWR | O_CLOEXEC));
  bool lifted = static_cast<bool>(memory);
  for (const auto [address, original] : entries_) {
    const auto offset = static_cast<off_t>(address.value());
    std::uint8_t found = 0;
    if (pread(memory.get(), &found, 1, offset) == 1 && found == trap_instruction) {
      lifted &= pwrite(memory.get(), &original, 1, offset) == 1;
    }
  }
  return lifted;
}

void TrapJournal::restore_target_after_crash() {
  if (active == nullptr) return;
  static bool lifted_in_target = false;
  release_all_traced(active->pid_, [](StoppedThread& thread) {
    // After an exec, the journal is about another program.
    if (thread.kind() == StopKind::exec) return;
    const bool is_child = tgkill(raw(active->pid_), raw(thread.tid()), 0) != 0;
    if (is_child || !lifted_in_target) {
      const bool lifted = active->lift_all_in(thread.tid());
      lifted_in_target |= lifted && !is_child;
    }
    if (thread.kind() != StopKind::breakpoint) return;
    // If the pc is not just after a trap, heapspy had moved the thread on before it crashed.
    thread.discard_signal();
    const Address trap = thread.state().trap_address();
    if (std::ranges::find(active->entries_, trap, &Entry::address) != active->entries_.end()) {
      thread.set_pc(trap);
    }
  });
}

}  // namespace heapspy
