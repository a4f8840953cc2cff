#include "probe/call_reporter.h"

#include <algorithm>
#include <utility>

namespace heapspy {

const Callers& CallReporter::callers_of_sample(const Hook& hook, SampledCall call,
                                               const Backtrace& trace) {
  if (context_.hooks.runtimes().is_empty()) return native_callers(trace);
  call.function = hook.entry;
  call.can_resize = hook.signature.resizes();
  call.is_mapping = hook.signature.kind == Signature::Kind::mapping;
  mixed_ = trace;
  return callers_ = {&mixed_, &trace, context_.hooks.runtimes().read(call, mixed_)};
}

StackId CallReporter::stack_of(const Call& call) {
  return call.callers->known ? *call.callers->known
                             : context_.stacks.intern(call.hook.entry, *call.callers->trace);
}

std::optional<StackId> CallReporter::allocated(const Call& call, Address block, std::uint64_t size,
                                               double probability) {
  if (call.callers->reading.is_internal) return std::nullopt;
  const StackId stack = stack_of(call);
  if (const Backtrace* const trace = call.callers->trace) {
    if (context_.hooks.is_allocators_own(call.hook, stack, *trace)) return std::nullopt;
    context_.hooks.note_end_of(*trace);
  }
  const FunctionId function = context_.hooks.id_of(call.hook);
  if (block) {
    const bool is_mapping = call.hook.signature.kind == Signature::Kind::mapping;
    context_.events.accept(call.time, Allocated{block, size, probability, stack, is_mapping,
                                                function, call.callers->reading.collector});
  } else {
    context_.events.accept(call.time, AllocationFailed{size, probability, function});
  }
  return stack;
}

std::span<const Address> CallReporter::callers_of_free(StackId stack) const {
  const auto found = callers_of_frees_.find(stack);
  return found != callers_of_frees_.end() ? std::span(found->second) : std::span<const Address>();
}

// The event is made in place, since to copy what has just been written stalls the processor.
void CallReporter::freed(const Hook& hook, Seconds time, Signature::Release release) {
  Event event(std::in_place_type<Freed>);
  auto& freed = std::get<Freed>(event);
  freed.address = Address(release.address);
  freed.length = release.length;
  freed.call.function = context_.hooks.id_of(hook);
  context_.events.accept(time, event);
}

std::optional<StackId> CallReporter::released(const Call& call, Signature::Release release) {
  const Address address(release.address);
  FreeingCall freeing{context_.hooks.id_of(call.hook)};
  std::span<const Address> callers;
  if (call.callers != nullptr)
    callers =
        call.callers->known ? callers_of_free(*call.callers->known) : call.callers->trace->frames();
  if (!callers.empty()) {
    constexpr std::size_t most_threads = 1 << 16;
    if (last_frees_.size() > most_threads) last_frees_.clear();
    // One way of freeing may end in another, as delete and a runtime's allocator do in free.
    const Address caller = callers.front();
    const LastFree last = std::exchange(last_frees_[call.thread], {&call.hook, address, caller});
    const bool is_passed_on = last.hook != &call.hook && last.address == address &&
                              (last.caller == caller || last.hook->swap);
    if (!is_passed_on && !context_.hooks.is_allocators_own_free(call.hook, caller)) {
      freeing.stack = stack_of(call);
      callers = ExaminedBlock::first_callers(callers);
      if (!call.callers->known)
        callers_of_frees_[*freeing.stack].assign(callers.begin(), callers.end());
    }
  }
  if (call.hook.signature.resizes()) {
    context_.events.accept(call.time, ResizeBegan{address, call.thread, release.length, freeing});
  } else {
    context_.events.accept(call.time, Freed{address, release.length, freeing});
  }
  return freeing.stack;
}

std::optional<StackId> CallReporter::referenced(const Call& call, ReferenceChanged event) {
  using enum ReferenceChanged::Kind;
  event.kind = static_cast<ReferenceChanged::Kind>(raw(call.hook.signature.kind) -
                                                   raw(Signature::Kind::get));
  // The type system also makes things that are not counted this way, such as GParamSpecs.
  if (event.kind == birth && event.count != 1U) return std::nullopt;
  if (event.count) *event.count += event.kind == get ? 1 : event.kind == put ? -1 : 0;
  event.stack = stack_of(call);
  context_.events.accept(call.time, event);
  return event.stack;
}

}  // namespace heapspy
