#include "probe/call_reporter.h"

#include <utility>

namespace heapspy {

const Callers& CallReporter::callers_of_sample(const Hook& hook, SampledCall call,
                                               const Backtrace& trace) {
  if (context_.hooks.runtimes().is_empty()) return native_callers(trace);
  call.function = hook.entry;
  call.can_resize = hook.signature.resizes();
  call.is_mapping = hook.signature.kind == Signature::Kind::mapping;
  mixed_ = trace;
  return callers_ = {&mixed_, context_.hooks.runtimes().read(call, mixed_)};
}

std::optional<StackId> CallReporter::allocated(const Call& call, Address block, std::uint64_t size,
                                               double probability) {
  if (call.callers->reading.is_internal) return std::nullopt;
  const StackId stack = context_.stacks.intern(call.hook.entry, *call.callers->trace);
  if (context_.hooks.is_allocators_own(call.hook, stack, *call.callers->trace)) return std::nullopt;
  context_.hooks.note_end_of(*call.callers->trace);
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

void CallReporter::released(const Call& call, Signature::Release release) {
  const Address address(release.address);
  FreeingCall freeing{context_.hooks.id_of(call.hook)};
  if (call.callers != nullptr && call.callers->trace->depth > 0) {
    constexpr std::size_t most_threads = 1 << 16;
    if (last_frees_.size() > most_threads) last_frees_.clear();
    // One way of freeing may end in another, as delete and a runtime's allocator do in free.
    const Address caller = call.callers->trace->frames().front();
    const LastFree last = std::exchange(last_frees_[call.thread], {&call.hook, address, caller});
    const bool is_passed_on = last.hook != &call.hook && last.address == address &&
                              (last.caller == caller || last.hook->swap);
    if (!is_passed_on && !context_.hooks.is_allocators_own_free(call.hook, caller)) {
      freeing.stack = context_.stacks.intern(call.hook.entry, *call.callers->trace);
    }
  }
  if (call.hook.signature.resizes()) {
    context_.events.accept(call.time, ResizeBegan{address, call.thread, release.length, freeing});
  } else {
    context_.events.accept(call.time, Freed{address, release.length, freeing});
  }
}

void CallReporter::referenced(const Call& call, ReferenceChanged event) {
  using enum ReferenceChanged::Kind;
  event.kind = static_cast<ReferenceChanged::Kind>(raw(call.hook.signature.kind) -
                                                   raw(Signature::Kind::get));
  // The type system also makes things that are not counted this way, such as GParamSpecs.
  if (event.kind == birth && event.count != 1U) return;
  if (event.count) *event.count += event.kind == get ? 1 : event.kind == put ? -1 : 0;
  event.stack = context_.stacks.intern(call.hook.entry, *call.callers->trace);
  context_.events.accept(call.time, event);
}

}  // namespace heapspy
