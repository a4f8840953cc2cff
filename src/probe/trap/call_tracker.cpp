#include "probe/trap/call_tracker.h"

#include <algorithm>

#include "probe/stub/gaps.h"

namespace heapspy {

// Every call has trapped anyway, so without an interval every block is recorded.
CallTracker::CallTracker(const ProbeContext& context, TrapSites& sites)
    : context_(context),
      sites_(sites),
      interval_(context.sampling.interval.value_or(0)),
      random_(context.sampling.seed) {
  if (context.sampling.unwinds_with_ptrace) ptrace_unwinder_.emplace();
}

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
bool CallTracker::is_still_on_stack(const Call& call, const Registers& now) const {
  const auto is_its_return = [&](std::uint64_t word) {
    return instruction_at(Address(word)) == instruction_at(call.return_address);
  };
  if (now.sp() > call.caller.sp() - Registers::pushed_by_call) return false;
  if (Registers::link && is_its_return(now.values.at(*Registers::link))) return true;
  // A function saves the link register where it likes.
  constexpr std::uint64_t searched = Registers::link ? 4096 : word_size;
  std::vector<MachineWord> frame(std::min(searched, call.caller.sp() - now.sp()) / word_size);
  context_.target.process.read_some(call.caller.sp() - frame.size() * word_size,
                                    std::as_writable_bytes(std::span(frame)));
  return std::ranges::any_of(frame, is_its_return);
}

// At a function's entry.
CallTracker::Call CallTracker::read_call(const Hook& hook, const Registers& registers) const {
  const auto on_stack = [&](std::uint64_t offset) {
    return context_.target.process.read_pointer(registers.sp() + offset);
  };
  Arguments arguments{};
  constexpr std::size_t in_registers = Registers::arguments.size();
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (index < in_registers) {
      arguments.at(index) = registers.values.at(Registers::arguments.at(index));
    } else if (hook.is_private) {
      arguments.at(index) = on_stack((index - in_registers) * word_size).value();
    }
  }
  const Address return_address =
      Registers::link ? without_signature(Address(registers.values.at(*Registers::link)))
                      : on_stack(0);
  return {&hook, arguments, registers.in_caller(return_address), return_address};
}

void CallTracker::on_trap(const StoppedThread& thread, Address address) {
  Calls& calls = calls_[thread.tid()];
  const Registers registers = thread.state().general();
  while (!calls.empty()) {
    Call& call = calls.back();
    if (call.return_address == address && call.caller.sp() == registers.sp()) {
      call.has_returned = true;
      finish(thread, call);
    } else if (is_still_on_stack(call, registers)) {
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

void CallTracker::follow_loader(const StoppedThread& thread) {
  const std::span<const Hook> added = context_.hooks.discover();
  sites_.forget_unloaded_code();
  for (const Hook& hook : added) {
    if (hook.signature.is_only_for_stub() || sites_.hook(thread, hook.patch)) continue;
    context_.hooks.add_blind_spot({.kind = NoticeKind::no_trap_for_function, .subject = hook.name});
  }
}

void CallTracker::enter(const StoppedThread& thread, const Hook& hook, Calls& calls) {
  const Registers registers = thread.state().general();
  const Signature& signature = hook.signature;
  if (signature.kind == Signature::Kind::loader) {
    follow_loader(thread);
    return;
  }
  if (signature.kind == Signature::Kind::exit) {
    exit_call_ = {.stage = hook.exit_stage,
                  .thread_pointer = thread.state().thread_pointer(),
                  .caller = registers};
    return;
  }
  const Call call = read_call(hook, registers);
  const Arguments& arguments = call.arguments;
  if (signature.counts_references() && signature.pointer != 0) {
    report_reference(thread.tid(), call, Address(arguments.at(signature.pointer - 1)));
    return;
  }
  // A call from inside another allocator function is part of that one.
  const bool is_nested = std::ranges::any_of(
      calls, [](const Call& outer) { return !outer.hook->signature.counts_references(); });
  const bool wants_result =
      signature.counts_references() ||
      (signature.allocates() && signature.is_of_interest(arguments) && !is_nested);
  if (const auto release = signature.release_in(arguments);
      release.address != 0 && (wants_result || !signature.resizes())) {
    const bool wants_stack = context_.sampling.wants_free_stacks ||
                             (!signature.resizes() && stub::is_exemplary_free(++frees_));
    reporter_.released(
        describe(thread.tid(), call, wants_stack && !is_nested && release.length == 0), release);
  }
  if (!wants_result) return;
  if (sites_.acquire(thread, call.return_address)) {
    calls.push_back(call);
  } else {
    ++dropped_;
    end_resize(thread.tid(), call, true);
  }
}

const Backtrace& CallTracker::unwind(Tid tid, const Call& call) {
  using enum PtraceUnwinder::Place;
  if (ptrace_unwinder_)
    return ptrace_unwinder_->callers(tid, call.has_returned ? return_address : entry);
  StackMemory memory(context_.target.process);
  return context_.target.unwinder.unwind(call.caller, memory);
}

CallReporter::Call CallTracker::describe(Tid tid, const Call& call, bool with_stack) {
  return {*call.hook, context_.clock.elapsed(), static_cast<std::uint64_t>(tid),
          with_stack ? &reporter_.native_callers(unwind(tid, call)) : nullptr};
}

void CallTracker::report_reference(Tid tid, const Call& call, Address object) {
  if (call.hook->signature.result == Signature::Result::indirect)
    object = context_.target.process.read_pointer(object);
  if (!object) return;
  ReferenceChanged event{.object = object};
  if (call.hook->signature.result == Signature::Result::gobject) {
    event.type = context_.target.process.read_pointer(object);
    event.count = context_.target.process.read<std::uint32_t>(object + word_size).value_or(0);
  }
  reporter_.referenced(describe(tid, call, true), event);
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
    return target.process.read_pointer(Address(at)).value();
  };
  const std::uint64_t block = signature.block_from(
      call.arguments, thread.state().general().values[Registers::result], load);
  if (signature.counts_references()) {
    report_reference(thread.tid(), call, Address(block));
    return;
  }
  const bool has_failed =
      block == 0 && context_.sampling.wants_failures && signature.expects_block(call.arguments);
  if (const std::uint64_t size = signature.size_in(call.arguments);
      (block != 0 || has_failed) && is_sampled(size)) {
    CallReporter::Call sample = describe(thread.tid(), call, false);
    sample.callers = &reporter_.callers_of_sample(
        *call.hook,
        {.memory = &target.process,
         .state = &target.process,
         .caller = call.caller,
         .old_block = Address(signature.release_in(call.arguments).address),
         .new_block = Address(block),
         .size = size,
         .thread_pointer = thread.state().thread_pointer()},
        unwind(thread.tid(), call));
    reporter_.allocated(sample, Address(block), signature.size_of(call.arguments, block, load),
                        sampling_probability(size, interval_));
  }
  end_resize(thread.tid(), call, signature.released_old_block(call.arguments, block));
}

void CallTracker::on_thread_exit(Tid tid) {
  reporter_.on_thread_exit(static_cast<std::uint64_t>(tid));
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
