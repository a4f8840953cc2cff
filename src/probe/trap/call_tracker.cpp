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
  if (const Hook* const hook = hook_at(address)) enter(thread, *hook, calls);
}

const Hook* CallTracker::hook_at(Address address) const {
  for (const Hook& hook : context_.hooks.all()) {
    if (hook.patch == address && context_.target.modules.is_loaded(hook.module)) return &hook;
  }
  return nullptr;
}

void CallTracker::follow_loader() {
  const std::span<const Hook> added = context_.hooks.discover();
  sites_.forget_unloaded_code();
  for (const Hook& hook : added) {
    if (sites_.hook(hook.patch)) continue;
    context_.hooks.add_blind_spot(hook.name + " was loaded later, and could not be given a trap.");
  }
}

void CallTracker::enter(const StoppedThread& thread, const Hook& hook, Calls& calls) {
  const Registers registers = thread.state().general();
  Arguments arguments{};
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    arguments.at(index) = registers.values.at(Registers::arguments.at(index));
  }
  const Signature& signature = hook.signature;
  if (signature.kind == Signature::Kind::loader) {
    follow_loader();
    return;
  }
  if (signature.kind == Signature::Kind::exit) {
    exit_call_ = {.is_last = !hook.runs_exit_handlers(),
                  .thread_pointer = thread.state().thread_pointer(),
                  .caller = registers};
    return;
  }
  const auto [old_block, length] = signature.release_in(arguments);
  if (old_block != 0 && !signature.resizes()) emit(Freed{Address(old_block), length});
  // A call from inside another hooked function is part of that one.
  if (!signature.allocates() || !signature.is_of_interest(arguments) || !calls.empty()) return;

  const Address return_address(
      context_.target.process.read<std::uint64_t>(registers.sp()).value_or(0));
  const Call call{&hook, arguments, registers.in_caller(return_address), return_address};
  if (old_block != 0 && signature.resizes()) {
    emit(ResizeBegan{Address(old_block), static_cast<std::uint64_t>(thread.tid()), length});
  }
  if (sites_.acquire(return_address)) {
    calls.push_back(call);
  } else {
    ++dropped_;
    end_resize(thread.tid(), call, true);
  }
}

void CallTracker::end_resize(Tid tid, const Call& call, bool released) const {
  const Address old_block(call.hook->signature.release_in(call.arguments).address);
  if (old_block && call.hook->signature.resizes()) {
    emit(ResizeEnded{old_block, static_cast<std::uint64_t>(tid), released});
  }
}

void CallTracker::finish(const StoppedThread& thread, const Call& call) {
  Target& target = context_.target;
  const Signature& signature = call.hook->signature;
  const auto load = [&](std::uint64_t at) {
    return target.process.read<std::uint64_t>(Address(at)).value_or(0);
  };
  const std::uint64_t block = signature.block_from(
      call.arguments, thread.state().general().values[Registers::result], load);
  if (const std::uint64_t size = signature.size_in(call.arguments);
      block != 0 && is_sampled(size)) {
    StackMemory memory(target.process);
    const Backtrace& callers = target.unwinder.unwind(call.caller, memory);
    const StackId stack = context_.stacks.intern(call.hook->entry, callers);
    if (!context_.hooks.is_allocators_own(*call.hook, stack, callers)) {
      emit(Allocated{Address(block), signature.size_of(call.arguments, block, load),
                     sampling_probability(size, interval_), stack,
                     signature.kind == Signature::Kind::mapping});
    }
  }
  end_resize(thread.tid(), call, signature.released_old_block(call.arguments, block));
}

void CallTracker::on_thread_exit(Tid tid) {
  auto entry = calls_.extract(tid);
  while (entry && !entry.mapped().empty()) pop(entry.mapped());
}

void CallTracker::abandon_returns_to(Address address) {
  for (auto& [tid, calls] : calls_) {
    if (calls.empty() || calls.back().return_address != address) continue;
    ++dropped_;
    end_resize(tid, calls.back(), true);
    pop(calls);
  }
}

}  // namespace heapspy
