#include "probe/jump/jump_probe.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "attach/procfs.h"
#include "attach/relatives.h"
#include "base/error.h"
#include "base/fault_point.h"
#include "probe/jump/removal.h"
#include "probe/jump/start.h"
#include "probe/stub/gaps.h"
#include "probe/stub/tracked_blocks.h"

namespace heapspy {
namespace {

using stub::Record;

constexpr Seconds cost_period{0.25};

Registers caller_registers(const Record& record) {
  Registers registers;
  for (std::size_t index = 0; index < record.callee_saved.size(); ++index) {
    registers.values.at(Registers::callee_saved.at(index)) = record.callee_saved.at(index);
  }
  registers.values[Registers::stack_pointer] = record.sp;
  registers.values[Registers::program_counter] = record.return_address - 1;
  return registers;
}

}  // namespace

std::unique_ptr<Probe> start_jump_probe(const ProbeContext& context) {
  return std::make_unique<JumpProbe>(context);
}

JumpProbe::JumpProbe(const ProbeContext& context) : context_(context) {
  if (context_.sampling.trusts_seccomp) context_.target.permission.trust_filters();
  try {
    install_hooks(context_.target, context_.hooks.all(), stub_);
    late_filters_.emplace(context_.target, stub_);
    swap_pointers();
    arm();
  } catch (const TargetError&) {
    remove_stub(context_.target, {.own_inode = stub_.region ? stub_.region->inode() : 0});
    throw;
  }
}

JumpProbe::~JumpProbe() {
  try {
    if (attached_) remove_stub(context_.target, {.own_inode = stub_.region->inode()});
  } catch (const std::exception&) {
    return;  // The stub goes dormant with the region.
  }
}

// A page fault costs a thread more than several samples do. Reading has the kernel map the pages
// now, sixteen at a time.
void JumpProbe::fault_in() {
  is_faulted_in_ = true;
  stub_.region->populate();
  for (std::size_t offset = 0; offset < offsetof(stub::Region, shared.lanes);
       offset += 16 * stub::page) {
    context_.target.process.read<char>(stub_.address + offset);
  }
}

void JumpProbe::arm() {
  // Most programs of a test suite end before they have used a tenth of the pages.
  if (context_.target.process.follower() == nullptr) fault_in();
  settings_ = settings_for(context_.sampling,
                           static_cast<std::uint64_t>(tick_clock_.ticks_per_second() / 1e6));
  const Process& process = context_.target.process;
  context_.target.modules.refresh();
  const Mapping* const main_stack =
      find_mapping(context_.target.modules.memory_map(), process.main_stack_top());
  if (main_stack != nullptr && main_stack->path == "[stack]")
    settings_.main_stack_top = process.main_stack_top().value();
  settings_.main_thread_pointer = stub_.main_thread_pointer.value();
  // A leader that has exited has no memory to read from.
  const auto reader = TaskStatus::read(find_live_thread(process.pid()).value_or(Tid{}));
  if (reader && stub_.may_copy_stacks) settings_.own_pid = reader->inner_id().value_or(0);
  hints_.emplace(context_.target, shared()).announce_stack_switch();
  shared().settings = settings_;
  script_hints_.emplace(context_.target, shared()).announce(context_.hooks.runtimes());
  if (settings_.mode == stub::Mode::exact)
    shared().tracked.has_all = shared().focus.reports_frees = 1;
  if (settings_.mode == stub::Mode::budget) pacer_.emplace(shared(), settings_, stub::ticks());
  learner_.emplace(context_, shared(), settings_);
  focus_.emplace(context_, shared(), tick_clock_);
  fixed_cost_.emplace(shared(), settings_, context_.sampling.max_overhead, processor_time());
  next_cost_review_ = Deadline(cost_period);
  reader_.emplace(shared().queue);
  // A thread that finds the stub armed has to find all of the above.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  fault_point("install.ready");
  context_.target.process.write(stub_.address + offsetof(stub::Region, own.armed),
                                bytes_of(std::uint8_t{1}));
  fault_point("install.armed");
}

void JumpProbe::pump(Seconds timeout) {
  // A silent stub cannot wake heapspy, and one of its threads may be spinning.
  if (late_filters_->is_stub_silent()) {
    const Seconds quiet = context_.clock.elapsed() - event_time_;
    timeout = std::min(timeout, std::clamp(quiet / 10, Seconds(50e-6), Seconds(0.001)));
  }
  reader_->sleep(timeout, context_.target.process.follower() != nullptr);
  drain();
  if (attached_) swap_pointers();
  review_cost();
  if (pacer_) pacer_->advance(stub::ticks(), focus_->is_aimed(), fixed_cost_->has_curfew());
  late_filters_->check();
}

Seconds JumpProbe::processor_time() const {
  return context_.target.process.processor_time().value_or(Seconds());
}

// The search for drops needs every block of its lead, and a surge is over too soon for a share of
// its time to tell. Lua's garbage survives too, so nothing there says which code keeps no blocks.
void JumpProbe::review_cost() {
  const bool allows_curfew = pacer_ && attached_ && !focus_->is_aimed() && !is_in_surge_ &&
                             std::ranges::none_of(context_.hooks.all(), &Hook::serves_scripts);
  if (!allows_curfew) fixed_cost_->lift_curfew();
  if (!next_cost_review_.passed()) return;
  next_cost_review_ = Deadline(cost_period);
  fixed_cost_->review(processor_time(), allows_curfew);
}

void JumpProbe::hold_still(const StillWork& work) {
  holding_still_ = true;
  const absl::Cleanup reset = [this] { holding_still_ = false; };
  const auto run = [&](Pause& pause) {
    drain();
    work.run(pause.threads());
  };
  context_.target.while_paused(run, {work.is_bad_place, [this] { drain(); }});
}

void JumpProbe::disarm() const {
  context_.target.process.try_write(stub_.address + offsetof(stub::Region, own.armed),
                                    bytes_of(std::uint8_t{0}));
}

void JumpProbe::drain() {
  if (std::exchange(draining_, true)) return;
  const absl::Cleanup reset = [this] { draining_ = false; };
  // The allocation of any block whose free is counted here is in the queue already.
  const std::uint64_t dropped_frees = stub::load(shared().queue.dropped_frees);
  const double seconds_per_tick = 1 / tick_clock_.ticks_per_second();
  const Seconds now = context_.clock.elapsed();
  const std::uint64_t ticks_now = stub::ticks();
  reader_->drain([&](Delivery& delivery) {
    const auto age = static_cast<std::int64_t>(ticks_now - delivery.record().ticks);
    const Seconds time = now - Seconds(static_cast<double>(age) * seconds_per_tick);
    event_time_ = std::max(event_time_, std::min(time, now));
    context_.events.expect(delivery.address_ahead());
    handle(delivery, time);
  });
  if (const std::uint64_t missed = dropped_frees + reader_->lost(); missed != frees_missed_) {
    frees_missed_ = missed;
    event_time_ = now;
    report_missed_frees();
  }
}

void JumpProbe::handle(Delivery& delivery, Seconds time) {
  const Record& record = delivery.record();
  if (record.hook >= stub_.hook_count) return;
  const Hook& hook = context_.hooks.all()[record.hook];
  const Address address(record.address);
  switch (record.kind) {
    case Record::Kind::allocated:
    case Record::Kind::allocated_with_state:
    case Record::Kind::allocated_briefly:
      handle_sample(delivery, hook);
      break;
    case Record::Kind::referenced:
      handle_reference(delivery, hook);
      break;
    case Record::Kind::followed:
    case Record::Kind::examined:
      handle_focus(delivery, time);
      break;
    case Record::Kind::code_changed:
      follow_loader();
      break;
    case Record::Kind::exiting:
      handle_exit(delivery);
      break;
    case Record::Kind::freed:
    case Record::Kind::resize_began: {
      if (pacer_) pacer_->keepers().note_free(address);
      if (pacer_) pacer_->surge().note_free(address);
      const bool has_stack = record.stack_size != 0 || delivery.was_to_wait() ||
                             record.known_stack != stub::KnownStacks::unknown;
      if (!has_stack && !hook.signature.resizes())
        return reporter_.freed(hook, event_time_, {record.address, record.size});
      const Callers* const callers = has_stack ? callers_of(delivery, hook) : nullptr;
      const auto stack = reporter_.released({hook, event_time_, record.thread_pointer, callers},
                                            {record.address, record.size});
      learn_stack(delivery, callers, stack);
      break;
    }
    case Record::Kind::resize_released:
    case Record::Kind::resize_failed:
      context_.events.accept(event_time_,
                             ResizeEnded{address, record.thread_pointer,
                                         record.kind == Record::Kind::resize_released});
      break;
  }
}

void JumpProbe::handle_focus(Delivery& delivery, Seconds time) {
  const Record& record = delivery.record();
  FocusListener* const listener = focus_->listener();
  if (listener == nullptr) return;
  const Address address(record.address);
  if (record.kind == Record::Kind::followed) {
    FollowedBlock block{address, record.size, time, record.thread_pointer, Address(record.sp)};
    // A pause drains the queue in the tracer process, which cannot set a watchpoint for heapspy.
    if (delivery.thread_waits() && attached_ && !holding_still_)
      block.release_thread = [&] { return delivery.release_thread(); };
    return listener->note(block);
  }
  const std::span<const Address> known = reporter_.callers_of_free(StackId{record.known_stack});
  const auto callers = [&] {
    if (!known.empty()) return known;
    const Registers registers = caller_registers(record);
    StackMemory stack(registers.sp(), delivery.stack());
    return ExaminedBlock::first_callers(context_.target.unwinder.unwind(registers, stack).frames());
  };
  listener->note(ExaminedBlock{address, record.size, time, FunctionId{record.hook},
                               delivery.state(), !delivery.stack().empty() || !known.empty(),
                               callers});
}

void JumpProbe::handle_exit(const Delivery& delivery) const {
  const Record& record = delivery.record();
  // A child of vfork runs in the same memory.
  if (!delivery.thread_waits() || !attached_ || holding_still_ ||
      lends_memory_to_child(context_.target.process.pid())) {
    return;
  }
  context_.on_exit({.stage = context_.hooks.all()[record.hook].exit_stage,
                    .thread_pointer = Address(record.thread_pointer),
                    .caller = caller_registers(record)});
}

void JumpProbe::swap_pointers() {
  if (stub_.hook_count != context_.hooks.all().size()) return;
  context_.hooks.add_swaps([this](std::span<const Hook> hooks) { return extend(hooks); });
}

bool JumpProbe::extend(std::span<const Hook> hooks) {
  try {
    install_hooks(context_.target, hooks, stub_);
    return true;
  } catch (const PointersChanged&) {
    return false;
  }
}

void JumpProbe::follow_loader() {
  learner_->forget_all();
  if (!attached_ || holding_still_ || stub_.hook_count != context_.hooks.all().size()) {
    context_.target.modules.refresh();
  } else if (const auto added = context_.hooks.discover(); !added.empty()) {
    try {
      extend(added);
    } catch (const TargetError& error) {
      context_.hooks.add_blind_spot(
          {.kind = NoticeKind::allocator_not_watched, .cause = error.what()});
    }
  }
  focus_->announce_hooks();
  hints_->forget_unloaded_code();
  hints_->announce_stack_switch();
  script_hints_->announce(context_.hooks.runtimes());
}

// The stub has no unwind table, so a stack that passes through it ends there. Such a call came from
// another hooked function, and this is null.
const Callers* JumpProbe::callers_of(Delivery& delivery, const Hook& hook) {
  const Record& record = delivery.record();
  if (const std::uint32_t number = record.known_stack; number != stub::KnownStacks::unknown) {
    return learner_->has_learned(number) ? &reporter_.known_callers(StackId{number}) : nullptr;
  }
  const Registers registers = caller_registers(record);
  const auto look = [&](StackMemory& stack, const MemoryReader* state,
                        Address copied_thread) -> const Callers* {
    const Backtrace& trace = context_.target.unwinder.unwind(registers, stack);
    if (!hook.signature.counts_references() && trace.depth > 0 && !trace.complete &&
        !trace.crosses_signal && stub_.is_in_island(trace.frames().back())) {
      learner_->learn_nested(record, trace);
      return nullptr;
    }
    if (record.kind != Record::Kind::allocated && record.kind != Record::Kind::allocated_with_state)
      return &reporter_.native_callers(trace);
    return &reporter_.callers_of_sample(
        hook,
        {.memory = &context_.target.process,
         .state = state,
         .caller = registers,
         .old_block = Address(record.other),
         .new_block = Address(record.address),
         .size = record.size,
         .thread_pointer = Address(record.thread_pointer),
         .copied_thread = copied_thread,
         .code_log = settings_.waits_for_new_code ? &*script_hints_ : nullptr},
        trace);
  };
  if (delivery.thread_waits()) {
    StackMemory live(context_.target.process);
    const Callers* const callers = look(live, &context_.target.process, {});
    if (delivery.release_thread()) return callers;
  }
  const ByteView copy = delivery.stack();
  constexpr std::size_t worth_prefetching = 2048;
  for (std::size_t at = 0; at < std::min(copy.size(), worth_prefetching); at += stub::cache_line) {
    __builtin_prefetch(&copy[at]);
  }
  const bool has_threads =
      record.kind == Record::Kind::allocated_with_state && !delivery.was_to_wait();
  std::optional<CopiedState> state;
  if (has_threads || !delivery.state().empty()) state.emplace(delivery);
  StackMemory stack(registers.sp(), copy, state ? &*state : nullptr);
  const Callers* const callers =
      has_threads && state ? look(stack, &*state, state->first_thread()) : look(stack, nullptr, {});
  if (delivery.was_to_wait() && callers != nullptr && !callers->trace->complete) ++unread_stacks_;
  return callers;
}

void JumpProbe::learn_stack(const Delivery& delivery, const Callers* callers,
                            std::optional<StackId> stack) {
  if (stack && callers->native != nullptr)
    learner_->learn(delivery.record(), *callers->native, *stack);
}

double JumpProbe::probability_of(const Record& record, const Hook& hook) const {
  if (settings_.mode == stub::Mode::exact) return 1;
  const std::uint64_t size = hook.signature.chance_size(record.size);
  if (!pacer_) return sampling_probability(size, settings_.fixed_interval);
  return std::ldexp(sampling_probability(size, stub::interval_of(record.odds.level)),
                    -std::min<int>(record.odds.thinning, 64));
}

void JumpProbe::handle_reference(Delivery& delivery, const Hook& hook) {
  const Record& record = delivery.record();
  if (!hook.signature.counts_references()) return;
  ReferenceChanged event{.object = Address(record.address),
                         .needs_birth = record.context == stub::FollowedObjects::newborn};
  if (hook.signature.kind == Signature::Kind::birth)
    event.probability = probability_of(record, hook);
  if (hook.signature.result == Signature::Result::gobject) {
    event.count = static_cast<std::uint32_t>(record.size);
    event.type = Address(record.other);
  }
  if (const Callers* const callers = callers_of(delivery, hook)) {
    learn_stack(delivery, callers,
                reporter_.referenced({hook, event_time_, record.thread_pointer, callers}, event));
  }
}

bool JumpProbe::has_followed_all() const {
  return stub::load(shared().objects.has_given_up) == 0;
}

bool JumpProbe::still_follows(Address object) const {
  return stub::load(shared().objects.has_missed_put) == 0 &&
         stub::load(shared().objects.states.at(stub::TrackedBlocks::counter_of(object.value()))) !=
             stub::FollowedObjects::given_up;
}

void JumpProbe::handle_sample(Delivery& delivery, const Hook& hook) {
  const Record& record = delivery.record();
  const Address address(record.address);
  const Callers* const callers = record.kind == Record::Kind::allocated_briefly
                                     ? script_hints_->recall_line(record.other)
                                     : callers_of(delivery, hook);
  const double probability = probability_of(record, hook);
  const auto stack = callers != nullptr
                         ? reporter_.allocated({hook, event_time_, record.thread_pointer, callers},
                                               address, record.size, probability)
                         : std::nullopt;
  learn_stack(delivery, callers, stack);
  // The allocator's own mappings need no script, and waiting for each would use up the budget.
  if (pacer_ && callers == nullptr) script_hints_->learn_threads(delivery, {});
  const std::uint32_t context = stub::lane_of(record.thread_pointer) << stub::Lane::context_bits |
                                record.context % stub::Lane::contexts;
  if (pacer_ && !stack) pacer_->surge().note_wasted(context);
  if (!stack) return;
  if (pacer_) {
    pacer_->note_sample(context, *stack, record.is_rationed);
    pacer_->surge().note_birth(context, address);
    if (!callers->reading.collector)
      pacer_->keepers().note_birth(
          {context, stub::Curfew::place_of(record.return_address, record.sp), *stack,
           record.odds.level >= stub::Curfew::busy_level},
          address, record.size, probability);
  }
  if (pacer_ && !callers->known) {
    script_hints_->learn_threads(delivery, callers->reading);
    // This line of the script now has a countdown of its own. It may be what made the shared one
    // long, so that starts short again for the rarer lines that are still on it.
    if (script_hints_->learn_position(delivery, callers->reading.position))
      pacer_->start_afresh(context);
    script_hints_->learn_line(delivery, *callers);
    hints_->note_call_site(Address(record.return_address - 1));
  }

  // `forget` may have hit this block instead of the earlier one at its address.
  if (!just_forgotten_.empty() && just_forgotten_.erase(address) != 0 &&
      stub::find_entry(shared().tracked, record.address) == nullptr &&
      !stub::reports_all(shared().tracked, record.address)) {
    context_.events.accept(event_time_, Freed{address});
  }
}

// The stub takes a block out of its table even when it cannot say so.
void JumpProbe::report_missed_frees() {
  FreesMissed gap;
  for (const auto& bucket : shared().tracked.buckets) {
    for (const std::uint64_t& entry : bucket) {
      if (const std::uint64_t address = stub::load(entry)) gap.survivors.emplace_back(address);
    }
  }
  std::ranges::sort(gap.survivors);
  context_.events.accept(event_time_, gap);
}

Leftovers JumpProbe::detach() {
  attached_ = false;
  fixed_cost_->lift_curfew();
  disarm();
  drain();
  fault_point_in_cleanup("remove.disarmed");
  Removal removal = remove_stub(
      context_.target, {.own_inode = stub_.region->inode(), .meanwhile = [this] { drain(); }});
  drain();
  return std::move(removal.leftovers);
}

void JumpProbe::step_aside(const std::function<void()>& absence) {
  drain();
  stub::store(shared().queue.reader_late, 1);
  absence();
}

void JumpProbe::favour(std::span<const StackId> stacks) {
  if (pacer_) pacer_->favour(stacks);
}

void JumpProbe::follow_surge(std::optional<std::uint64_t> bytes) {
  constexpr std::uint64_t worth_faulting_in = 8 << 20;
  is_in_surge_ = bytes.has_value();
  if (is_in_surge_) fixed_cost_->lift_curfew();
  if (pacer_) pacer_->surge().follow(bytes);
  if (pacer_ && bytes >= worth_faulting_in && !is_faulted_in_) fault_in();
}

void JumpProbe::forget(std::span<const Address> blocks) {
  just_forgotten_ = {blocks.begin(), blocks.end()};
  for (const Address block : blocks) stub::untrack(shared().tracked, block.value());
}

std::optional<Death> JumpProbe::death() const {
  const auto signal = context_.target.process.fatal_signal();
  if (!signal) return std::nullopt;
  return Death{*signal, *signal == SIGSYS && stub::load(shared().confinement.calls_under_way) != 0};
}

ProbeStatistics JumpProbe::statistics() const {
  const auto seconds = [this](std::uint64_t ticks) {
    return Seconds(static_cast<double>(ticks) / tick_clock_.ticks_per_second());
  };
  Seconds sampling{};
  Seconds releases{};
  for (std::size_t lane = 0; lane < shared().lanes.size(); ++lane) {
    if (stub::load(shared().lane_in_use.at(lane)) == 0) continue;
    sampling += seconds(stub::load(shared().lanes.at(lane).ticks_spent));
    releases += seconds(stub::load(shared().lanes.at(lane).ticks_of_floor));
  }
  const FixedCost::Totals fixed = fixed_cost_->totals(processor_time());
  return {.dropped_events = stub::load(shared().queue.dropped_others) + frees_missed_,
          .unread_stacks = unread_stacks_,
          .sampling_time = sampling,
          .fast_path_time = fixed.time + releases,
          .children = stub::load(shared().children),
          .floor_time = fixed.floor + releases,
          .uncounted_share = 1 - std::min(1.0, (fixed.counted_calls + 1) / (fixed.calls + 1)),
          .silent_time = seconds(pacer_ ? pacer_->silent_ticks() : 0)};
}

}  // namespace heapspy
