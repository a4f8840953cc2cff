#include "attach/interrupted_calls.h"

#include <algorithm>
#include <cstddef>

#include "attach/memory_map.h"
#include "attach/task_memory.h"
#include "base/error.h"

namespace heapspy {
namespace {

constexpr std::uint64_t finisher_stack = sizeof(Finisher::Frame) + red_zone;

// A tracer's write would go through a guard page, on which the thread would then fault.
bool push_frame(const StoppedThread& thread, Address sp, const Finisher::Frame& frame) {
  const MemoryMap map = parse_memory_map(read_file(proc_path(thread.tid(), "maps")).value_or(""));
  const Mapping* const stack = find_mapping(map, sp);
  return (stack == nullptr || stack->writable) && thread.try_write_code(sp, bytes_of(frame));
}

// The thread as it would be if the program's own call had just returned with all that is done.
std::optional<MachineState> state_without_finisher(const StoppedThread& thread) {
  if (!is_in_finisher(thread)) return std::nullopt;
  const MachineState& state = thread.state();
  const auto frame = TaskMemory(thread.tid()).read<Finisher::Frame>(state.sp());
  if (!frame) return std::nullopt;
  SystemCall call{state.call_number(), state.call_arguments()};
  std::ranges::copy(frame->arguments, call.arguments.begin());
  const long latest = state.restart() == Restart::none ? std::max(state.call_result(), 0L) : 0;
  MachineState outside = state;
  outside.enter_call(call, Address(frame->pc), state.sp() + finisher_stack);
  outside.end_call(static_cast<long>(frame->done) + latest);
  outside.set_flags(frame->flags);
  return outside;
}

}  // namespace

bool is_in_finisher(const StoppedThread& thread) {
  if (!Transfer::is_known(thread.state().call_number())) return false;
  const auto word = peek(thread.tid(), thread.state().call_end() - Finisher::call_end);
  return word && Finisher::is_start_of_one(bytes_of(*word));
}

Registers program_registers(const StoppedThread& thread) {
  return state_without_finisher(thread).value_or(thread.state()).general();
}

void InterruptedCalls::mend(StoppedThread& thread) {
  try {
    if (thread.state().may_need_restart_syscall() &&
        !permission_.allows(CallPurpose::resuming_sleeps, thread))
      thread.start_call_over();
    if (Transfer::is_known(thread.state().call_number())) finish_transfer(thread);
  } catch (const TargetError&) {
    return;  // It has gone, as whoever uses it next finds out.
  }
}

// A thread that is in a finisher already comes out first, so that frames do not pile up, and no
// signal handler runs on top of one.
void InterruptedCalls::finish_transfer(StoppedThread& thread) {
  const MachineState before = thread.state();
  const auto outside = state_without_finisher(thread);
  const bool has_ended = before.restart() == Restart::none && before.call_result() <= 0;
  if (outside ? thread.kind() == StopKind::job_control
              : before.restart() != Restart::none || has_ended)
    return;
  if (outside) thread.set_state(*outside);
  const auto call = has_ended ? std::nullopt : thread.state().ended_call(thread.tid());
  const auto transfer =
      call ? Transfer::of(thread.tid(), *call, thread.state().call_result()) : std::nullopt;
  if (!transfer || !thread.is_woken_only_by_tracing()) return;
  has_changed_any_ = true;
  if (send_to_finisher(thread, *call, *transfer)) return;
  const auto same = std::ranges::find(notices_, transfer->name(), &Notice::subject);
  if (same != notices_.end()) {
    ++same->count;
    return;
  }
  notices_.push_back({.kind = NoticeKind::call_cut_short,
                      .subject = std::string(transfer->name()),
                      .count = 1,
                      .pids = {raw(thread.tid())}});
}

// The thread is valid after each step: until the last, its call has merely returned short.
bool InterruptedCalls::send_to_finisher(StoppedThread& thread, const SystemCall& call,
                                        const Transfer& transfer) {
  if (!transfer.can_be_finished() || thread.dispatches_system_calls()) return false;
  MachineState state = thread.state();
  const auto place = find_place(thread.tid(), state.pc());
  if (!place || (!place->is_written && !thread.try_write_code(place->address, place->code)))
    return false;
  const Address sp = state.sp() - finisher_stack;
  const Remainder rest = transfer.remainder(sp + offsetof(Finisher::Frame, scratch));
  Finisher::Frame frame{.done = static_cast<std::uint64_t>(state.call_result()),
                        .second_after = rest.second_after,
                        .second = rest.second,
                        .arguments = {},
                        .call = static_cast<std::uint64_t>(call.number),
                        .pc = state.pc().value(),
                        .flags = state.flags(),
                        .scratch = rest.scratch};
  std::copy_n(call.arguments.begin(), frame.arguments.size(), frame.arguments.begin());
  if (!push_frame(thread, sp, frame)) return false;
  last_place_ = place->address;
  state.enter_call({call.number, rest.first}, place->address + Finisher::call_end, sp);
  thread.set_state(state);
  thread.note_call_starts_over();
  return true;
}

std::optional<InterruptedCalls::Place> InterruptedCalls::find_place(Tid tid, Address pc) const {
  const TaskMemory memory(tid);
  const auto place_at = [&](Address address) -> std::optional<Place> {
    auto code = Finisher::code(address, pc);
    const Bytes there = memory.read_bytes(address, code ? code->size() : 0);
    if (!code || there.size() != code->size()) return std::nullopt;
    const bool is_taken = Finisher::is_start_of_one(there);
    if (is_taken && there != *code) return std::nullopt;
    return Place{address, std::move(*code), is_taken};
  };
  if (auto place = place_at(last_place_); place && place->is_written) return place;
  std::optional<Place> vacant;
  for (const Address address : find_places_()) {
    auto place = place_at(address);
    if (place && place->is_written) return place;
    if (!vacant) vacant = std::move(place);
  }
  return vacant;
}

std::optional<std::string_view> InterruptedCalls::fragile_call(Tid tid,
                                                               const BlockedCall& call) const {
  const auto transfer = Transfer::of(tid, call);
  if (!transfer || (transfer->can_be_finished() && find_place(tid, call.pc))) return std::nullopt;
  if (Finisher::is_at(TaskMemory(tid), call.pc - Finisher::call_end)) return std::nullopt;
  return transfer->name();
}

}  // namespace heapspy
