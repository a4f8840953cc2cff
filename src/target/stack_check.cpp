// Scanning a stack for addresses is quick, and finds stale ones too. Unwinding is exact, and slow
// the first time. So a scan clears most threads, and unwinding judges the rest.

#include "target/stack_check.h"

#include <algorithm>

namespace heapspy {
namespace {

constexpr std::uint64_t quick_scan = 64 << 10;

enum class Scan : std::uint8_t { clear, unfinished, found };

class ThreadCheck {
 public:
  ThreadCheck(Target& target, const StoppedThread& thread, std::span<const AddressRange> ranges)
      : target_(target),
        registers_(program_registers(thread)),
        thread_pointer_(thread.state().thread_pointer()),
        ranges_(ranges) {}

  // Stale words aside, only a signal's frame can have one: a register that was saved there.
  bool was_interrupted_with_one() const {
    if (scan(registers_.sp(), quick_scan, 0) != Scan::found) return false;
    StackMemory stack(target_.process);
    const Backtrace& trace = target_.unwinder.unwind(registers_, stack);
    return trace.crosses_signal || !trace.complete;
  }

  bool will_return() const {
    constexpr std::uint64_t thorough_scan = 1 << 20;
    const bool is_linked = Registers::link && leads_there(registers_.values.at(*Registers::link));
    if (!is_linked && scan(registers_.sp(), quick_scan, 0) == Scan::clear) return false;
    StackMemory stack(target_.process);
    const Backtrace& trace = target_.unwinder.unwind(registers_, stack);
    for (std::size_t index = 1; index < trace.depth; ++index) {
      if (any_contains(ranges_, trace.addresses.at(index))) return true;
    }
    return !trace.complete && ((is_linked && trace.depth <= 1) ||
                               scan(trace.last_sp, thorough_scan, 0) == Scan::found);
  }

 private:
  bool leads_there(std::uint64_t word) const {
    return any_contains(ranges_, instruction_at(Address(word)));
  }

  // The nearest thing above `sp` that no stack can extend past.
  Address top_above(Address sp) const {
    const Mapping* const mapping = find_mapping(target_.modules.memory_map(), sp);
    Address top = mapping != nullptr ? mapping->range.end : Address(~0ULL);
    for (const Address limit : {thread_pointer_, target_.process.main_stack_top()}) {
      if (limit >= sp) top = std::min(top, limit);
    }
    return top;
  }

  Scan scan(Address from, std::uint64_t limit, int nesting) const {
    constexpr int most_stacks = 4;
    const Address sp = from.align_down(sizeof(std::uint64_t));
    const std::uint64_t size = top_above(sp) - sp;
    std::vector<std::uint64_t> words(std::min(size, limit) / sizeof(std::uint64_t));
    const std::size_t got = target_.process.read_some(sp, std::as_writable_bytes(std::span(words)));
    words.resize(got / sizeof(std::uint64_t));

    Scan result = size > limit && got == limit ? Scan::unfinished : Scan::clear;
    for (std::size_t index = 0; index < words.size() && result != Scan::found; ++index) {
      if (leads_there(words[index])) return Scan::found;
      // A handler may run on a stack of its own.
      const auto interrupted = interrupted_sp(std::span(words).subspan(index));
      if (interrupted && *interrupted - sp >= got) {
        result = std::max(result, ++nesting <= most_stacks ? scan(*interrupted, limit, nesting)
                                                           : Scan::unfinished);
      }
    }
    return result;
  }

  Target& target_;
  Registers registers_;
  Address thread_pointer_;
  std::span<const AddressRange> ranges_;
};

}  // namespace

bool any_contains(std::span<const AddressRange> ranges, Address address) {
  return std::ranges::any_of(ranges,
                             [address](AddressRange range) { return range.contains(address); });
}

bool will_return_into(Target& target, Pause& pause, std::span<const AddressRange> ranges) {
  // What there is no time to check counts as a yes.
  const Deadline deadline(Seconds(1));
  return std::ranges::any_of(pause.threads(), [&](const StoppedThread& thread) {
    return deadline.passed() || ThreadCheck(target, thread, ranges).will_return();
  });
}

bool has_in_registers(Target& target, Pause& pause, std::span<const AddressRange> ranges) {
  const auto is_one = [&](std::uint64_t word) { return any_contains(ranges, Address(word)); };
  return std::ranges::any_of(pause.threads(), [&](const StoppedThread& thread) {
    const MachineState& state = thread.state();
    // A call clobbers these, so in a system call what they have is stale.
    const Bytes vectors = state.in_system_call() ? Bytes() : thread.vector_registers();
    std::vector<std::uint64_t> words(vectors.size() / sizeof(std::uint64_t));
    std::copy_n(vectors.begin(), words.size() * sizeof(std::uint64_t),
                reinterpret_cast<std::uint8_t*>(words.data()));
    return std::ranges::any_of(state.general().values, is_one) ||
           std::ranges::any_of(words, is_one) ||
           ThreadCheck(target, thread, ranges).was_interrupted_with_one();
  });
}

bool is_in_use(Target& target, Pause& pause, std::span<const AddressRange> ranges) {
  const auto is_there = [&](const StoppedThread& thread) {
    return any_contains(ranges, thread.state().pc());
  };
  return std::ranges::any_of(pause.threads(), is_there) || will_return_into(target, pause, ranges);
}

}  // namespace heapspy
