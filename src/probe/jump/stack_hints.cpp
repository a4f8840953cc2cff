#include "probe/jump/stack_hints.h"

#include <algorithm>
#include <cstdlib>

#include "attach/procfs.h"
#include "base/text.h"

namespace heapspy {
namespace {

// The C library keeps a thread's id in its control block, at a place that depends on the build.
std::int64_t find_thread_id_offset(const Process& process, const InstalledStub::Thread& thread) {
  const auto status = TaskStatus::read(thread.tid);
  const auto id = status ? status->inner_id() : std::nullopt;
  constexpr std::int64_t searched = 2304;
  constexpr std::int64_t step = control_block_ends_at_thread_pointer ? -8 : 8;
  for (std::int64_t offset = 0; id && std::abs(offset) < searched; offset += step) {
    if (process.read<std::uint32_t>(thread.state.thread_pointer() + offset) == id) return offset;
  }
  return 0;
}

// glibc starts no thread on less than 16 KiB, of which its control block takes under 4 KiB.
std::uint64_t smallest_stack_of(const LoadedModules& modules) {
  const bool has_glibc = std::ranges::any_of(modules.loaded(), [](const Module* module) {
    return base_name(module->path) == "libc.so.6";
  });
  return has_glibc ? 12 << 10 : 0;
}

}  // namespace

StackHints::StackHints(Target& target, const InstalledStub& stub, stub::Settings& settings)
    : target_(target), shared_(stub.region->shared()) {
  target.modules.refresh();
  const auto leader =
      std::ranges::find(stub.threads, leader_of(target.process.pid()), &InstalledStub::Thread::tid);
  if (leader != stub.threads.end()) main_thread_pointer_ = leader->state.thread_pointer();
  const Address top = target.process.main_stack_top();
  const Mapping* const main_stack = find_mapping(target.modules.memory_map(), top);
  settings.main_stack_top =
      main_stack != nullptr && main_stack->path == "[stack]" ? top.value() : 0;
  settings.main_thread_pointer = main_thread_pointer_.value();
  settings.smallest_stack = smallest_stack_of(target.modules);
  settings.thread_id_offset = find_thread_id_offset(target.process, stub.threads.front());

  for (const auto& [tid, state] : stub.threads) {
    const auto id =
        target.process.read<std::uint32_t>(state.thread_pointer() + settings.thread_id_offset);
    if (id) publish_stack(state.sp(), state.thread_pointer(), *id);
  }
}

void StackHints::note_unknown_stack(const stub::Record& record) {
  constexpr std::size_t most_remembered = 4096;
  if (record.thread_pointer - record.sp > stub::Queue::longest_copy) return;
  if (examined_.size() > most_remembered) examined_.clear();
  if (!examined_.insert(stub::thread_key(record.thread_pointer, record.thread_id)).second) return;
  // An older map could show the stack of an earlier thread at the same place.
  target_.modules.refresh();
  publish_stack(Address(record.sp), Address(record.thread_pointer), record.thread_id);
}

void StackHints::publish_stack(Address sp, Address thread_pointer, std::uint32_t thread_id) {
  // A stack runs from a guard page up to the thread's control block, in one mapping.
  const MemoryMap& map = target_.modules.memory_map();
  const Mapping* const stack = find_mapping(map, sp);
  const Mapping* const guard =
      stack != nullptr ? find_mapping(map, stack->range.start - 1) : nullptr;
  if (guard == nullptr || guard->readable || thread_pointer == main_thread_pointer_ ||
      thread_pointer < sp || !stack->range.contains(thread_pointer)) {
    return;
  }
  const std::uint64_t size =
      std::min<std::uint64_t>(thread_pointer - stack->range.start, stub::Queue::longest_copy);
  stub::store(shared_.stacks.at(thread_id % stub::stack_slots),
              stub::thread_key(thread_pointer.value(), thread_id) | size / stub::page);
}

void StackHints::forget_unloaded_code() {
  if (generation_ == target_.modules.generation()) return;
  generation_ = target_.modules.generation();
  for (std::uint64_t& entry : shared_.callers) stub::store(entry, 0);
  caller_slot_taken_.assign(stub::caller_slots, false);
}

void StackHints::note_call_site(Address call) {
  forget_unloaded_code();
  const std::uint64_t return_address = call.value() + 1;
  const std::size_t slot = return_address % stub::caller_slots;
  if (caller_slot_taken_[slot]) return;
  // Wrappers have small frames.
  constexpr std::uint64_t largest_frame = 512;
  const auto offset = target_.unwinder.return_address_offset(call);
  if (!offset || *offset > largest_frame) return;
  caller_slot_taken_[slot] = true;
  stub::store(shared_.callers.at(slot), return_address ^ (*offset + Registers::pushed_by_call));
}

}  // namespace heapspy
