#include "probe/trap/call_tracker.h"

#include <algorithm>

#include "probe/stub/gaps.h"

namespace heapspy {

// Every call has trapped anyway, so without an interval every block is recorded.
CallTracker::CallTracker(const ProbeContext& context, TrapSites& sites)
    : context_(context),
      sites_(sites),
      interval_(context.sampling.interval.value_or(0)),
      random_(context.sampling.seed) {}

void CallTracker::emit(const Event& event) const {
  context_.events.accept(context_.clock.elapsed(), event);
}

void CallTracker::pop(Calls& calls) {
  sites_.release(calls.back().return_address);
  calls.pop_back();
}

bool CallTracker::is_sampled(std::uint64_t size) {
  return stub::draw_gap(interval_, random_) < stub::sampling_size(size);
}

// An exception or a longjmp leaves a call without passing its return address.
bool CallTracker::is_still_on_stack(const Call& call, Address sp) const {
  const Address slot = call.caller.sp() - sizeof(std::uint64_t);
  return sp <= slot &&
         context_.target.process.read<std::uint64_t>(slot) == call.return_address.value();
}

void CallTracker::on_trap(const StoppedThread& thread, Address address) {
  Calls& calls = calls_[thread.tid()];
  const Address sp = thread.state().sp();
  while (!calls.empty()) {
    const Call& call = calls.back();
    if (call.return_address == address && call.caller.sp() == sp) {
      finish(thread, call);
    } else if (is_still_on_stack(call, sp)) {
      break;
    }
    pop(calls);
  }
  const auto hook = std::ranges::find(context_.hooks, address, &Hook::patch);
  if (hook != context_.hooks.end()) enter(thread, *hook, calls);
}

void CallTracker::enter(const StoppedThread& thread, const Hook& hook, Calls& calls) {
  const Registers registers = thread.state().general();
  Arguments arguments{};
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    arguments.at(index) = registers.values.at(Registers::arguments.at(index));
  }
  const Address old_block(hook.signature.pointer_in(arguments));
  if (!hook.signature.allocates()) {
    if (old_block) emit(Freed{old_block});
    return;
  }
  // A call from inside another hooked function is part of that one.
  if (!calls.empty()) return;

  const Address return_address(
      context_.target.process.read<std::uint64_t>(registers.sp()).value_or(0));
  if (!sites_.acquire(return_address)) {
    ++dropped_;
    if (old_block) emit(Freed{old_block});
    return;
  }
  if (old_block) emit(ResizeBegan{old_block, static_cast<std::uint64_t>(thread.tid())});
  calls.push_back({&hook, arguments, registers.in_caller(return_address), return_address});
}

void CallTracker::finish(const StoppedThread& thread, const Call& call) {
  Target& target = context_.target;
  const Signature& signature = call.hook->signature;
  const std::uint64_t block = signature.block_from(
      call.arguments, thread.state().general().values[Registers::result], [&](std::uint64_t at) {
        return target.process.read<std::uint64_t>(Address(at)).value_or(0);
      });
  if (const std::uint64_t size = signature.size_in(call.arguments);
      block != 0 && is_sampled(size)) {
    StackMemory memory(target.process);
    const StackId stack =
        context_.stacks.intern(call.hook->entry, target.unwinder.unwind(call.caller, memory));
    emit(Allocated{Address(block), size, sampling_probability(size, interval_), stack});
  }
  if (const Address old_block(signature.pointer_in(call.arguments)); old_block) {
    emit(ResizeEnded{old_block, static_cast<std::uint64_t>(thread.tid()),
                     signature.released_old_block(call.arguments, block)});
  }
}

void CallTracker::on_thread_exit(Tid tid) {
  auto entry = calls_.extract(tid);
  while (entry && !entry.mapped().empty()) pop(entry.mapped());
}

void CallTracker::abandon_returns_to(Address address) {
  for (auto& [tid, calls] : calls_) {
    if (calls.empty() || calls.back().return_address != address) continue;
    ++dropped_;
    if (const Address old_block(calls.back().hook->signature.pointer_in(calls.back().arguments));
        old_block) {
      emit(ResizeEnded{old_block, static_cast<std::uint64_t>(tid), true});
    }
    pop(calls);
  }
}

}  // namespace heapspy
