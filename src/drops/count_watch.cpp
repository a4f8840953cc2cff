#include "drops/count_watch.h"

#include <algorithm>

namespace heapspy {
namespace {

constexpr std::uint32_t copied_stack = 3072;

}  // namespace

void CountWatch::start(FollowedBlocks::Id block, const std::function<bool()>& release_thread) {
  constexpr std::uint32_t most_changes = 32;
  const Address address = blocks_[block].address + field_.offset;
  if (field_.offset + field_.size > blocks_[block].size ||
      !registers_.arm({address, field_.size, most_changes, copied_stack}))
    return;
  if (release_thread()) {
    watched_[address] = {block};
  } else {
    registers_.disarm(address);
  }
}

void CountWatch::step() {
  for (BreakpointHit& hit : registers_.take_hits()) {
    const auto found = watched_.find(hit.address);
    if (found != watched_.end() && hit.time > blocks_[found->second.block].birth)
      found->second.hits.push_back(std::move(hit));
  }
  std::erase_if(watched_, [&](const auto& entry) {
    const auto& [address, watched] = entry;
    const FollowedBlocks::Block& block = blocks_[watched.block];
    const bool is_cut_short = registers_.spent_at(address).value_or(Seconds::max()) < block.end;
    // Its free may still be in the stub's queue.
    const bool waits = is_cut_short ? !std::exchange(watched_[address].has_ended, true)
                                    : block.end == Seconds::max() &&
                                          registers_.now() - block.birth < blocks_.horizon();
    if (waits) return false;
    if (!is_cut_short) finish(watched);
    registers_.disarm(address);
    return true;
  });
  if (watched_.empty() && next_choice_.passed()) {
    registers_.choose_threads();
    next_choice_ = Deadline(Seconds(0.5));
  }
}

void CountWatch::stop() {
  registers_.disarm_all();
  watched_.clear();
}

// A sample has no value, and comes after the instruction. That says what it has done, or the
// register that it has stored does.
CountWatch::Write CountWatch::decode(const BreakpointHit& hit) {
  const FlowGraph* const graph = code_.graph_at(hit.registers.pc() - 1);
  const auto node = graph != nullptr ? graph->find(hit.registers.pc() - 1) : std::nullopt;
  if (!node) return {};
  const Effect& effect = (*graph)[*node].effect;
  if (effect.loaded && effect.loaded == effect.stored)
    return {.step = effect.may_decrement ? -1 : 1};
  for (unsigned number = 0; number < Registers::count; ++number) {
    if (effect.read[number])
      return {.value = static_cast<std::int32_t>(hit.registers.values.at(number))};
  }
  return {};
}

// Stacks are compared from the outside in, so all of one object's have to end at the same height.
std::vector<Address> CountWatch::unwind(const BreakpointHit& hit, Address ceiling) {
  Registers registers = hit.registers;
  --registers.values[Registers::program_counter];
  StackMemory stack(registers.sp(), hit.stack);
  const Backtrace& trace = code_.target().unwinder.unwind(registers, stack);
  std::vector<Address> frames;
  for (std::size_t depth = 0; depth < trace.depth; ++depth) {
    if (depth > 1 && trace.stack_pointers.at(depth) - ceiling < copied_stack) break;
    frames.push_back(trace.addresses.at(depth));
  }
  return frames;
}

void CountWatch::finish(const Watched& watched) {
  const FollowedBlocks::Block& block = blocks_[watched.block];
  std::vector<Change> changes;
  std::int64_t count = 0;
  for (const BreakpointHit& hit : watched.hits) {
    if (hit.time > block.end) break;
    Address lowest = hit.registers.sp();
    for (const BreakpointHit& other : watched.hits) {
      if (other.thread == hit.thread) lowest = std::min(lowest, other.registers.sp());
    }
    const auto [step, value] = decode(hit);
    // A constructor may clear the object before it sets the count. Any later constant is a zero.
    const bool is_birth =
        !step && value.value_or(1) == 1 && std::ranges::all_of(changes, &Change::is_birth);
    if (is_birth) {
      changes.clear();
      count = 0;
    }
    const std::int64_t change = is_birth ? 1 : step.value_or(value.value_or(0) - count);
    constexpr std::int64_t largest_step = 4;
    if (std::abs(change) > largest_step) return;
    count += change;
    changes.insert(changes.end(), std::abs(change),
                   {unwind(hit, lowest + copied_stack), change > 0, is_birth});
  }
  // With none, it was made on a thread that has no watchpoint.
  if (!changes.empty() && changes.size() <= DropEvidence::History::longest)
    histories_[changes].push_back(watched.block);
}

std::vector<DropEvidence::History> CountWatch::histories() const {
  std::vector<DropEvidence::History> all;
  std::uint32_t freed = 0;
  std::uint32_t balanced = 0;
  for (const auto& [changes, ids] : histories_) {
    DropEvidence::History history;
    for (const FollowedBlocks::Id id : ids) {
      history.kept += blocks_.fate_of(id) == FollowedBlocks::Fate::kept ? 1 : 0;
      history.freed += blocks_.fate_of(id) == FollowedBlocks::Fate::healthy ? 1 : 0;
    }
    for (const Change& change : changes)
      history.changes.push_back({code_.locate(change.stack), change.is_get, change.is_birth});
    // The last put need not be stored.
    const auto left = 2 * std::ranges::count_if(changes, &Change::is_get) - std::ssize(changes);
    freed += history.freed;
    balanced += left == 0 || left == 1 ? history.freed : 0;
    if (history.kept + history.freed > 0) all.push_back(std::move(history));
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const auto& each) { return each.kept + each.freed; });
  all.resize(balanced * 5 >= freed * 4 ? std::min(all.size(), DropEvidence::most_histories) : 0);
  return all;
}

std::vector<std::vector<Address>> CountWatch::stacks() const {
  std::vector<std::vector<Address>> all;
  for (const auto& [changes, ids] : histories_) {
    for (const Change& change : changes) {
      if (!change.is_birth) all.push_back(change.stack);
    }
  }
  return all;
}

}  // namespace heapspy
