#include "runtime/lua/puc_runtime.h"

#include <algorithm>
#include <array>

#include <cstdint>
#include "runtime_arch/code_facts.h"

namespace heapspy::lua {
namespace {

// The stack or 5.1's array of calls may be the very block that has just moved. While it
// moves, 5.4.6 and later have offsets into the stack.
Address after_move(const SampledCall& call, Address start, Address pointer) {
  return !start || start == call.old_block ? call.new_block + (pointer - start) : pointer;
}

}  // namespace

PucRuntime::PucRuntime(const Module& module, const RuntimeContext& context, const PucLayout& layout)
    : LuaRuntime(module, context), layout_(layout), objects_(vm_memory(), layout) {
  for (const std::uint64_t message : module.image->find_constant(layout.interpreter_message))
    interpreter_messages_.push_back(module.at(message));
}

LuaRuntime::Owner PucRuntime::owner_of(const SampledCall& call, const Backtrace& /*trace*/) {
  constexpr std::uint64_t longest_call = 8;
  const Address end = call.caller.pc() + 1;
  return call.can_resize && module().range.contains(end) &&
                 ends_in_call_through_pointer(code_of({end - longest_call, end}))
             ? Owner::collector
             : Owner::program;
}

bool PucRuntime::has_interpreters_message(AddressRange function) const {
  const std::vector<Address> taken = find_addresses_taken(code_of(function), function.start);
  return std::ranges::find_first_of(taken, interpreter_messages_) != taken.end();
}

bool PucRuntime::is_interpreter(Address pc) {
  constexpr std::uint64_t smallest = 2048;
  const AddressRange function = function_at(pc);
  if (function.size() < smallest) return false;
  const auto [entry, is_new] = is_interpreter_.try_emplace(function.start);
  if (is_new) {
    // The message may be in a helper that was not inlined.
    entry->second =
        has_interpreters_message(function) ||
        std::ranges::any_of(
            find_calls(code_of(function), function.start), [this](const CallInstruction& made) {
              const AddressRange helper =
                  module().range.contains(made.target) ? function_at(made.target) : AddressRange();
              return helper.size() < smallest && has_interpreters_message(helper);
            });
  }
  return entry->second;
}

// Nothing says which thread is running, but the compiler keeps it in a saved register. A stale one
// gives itself away: only a thread that runs has a place on this native stack to throw errors to.
std::vector<PucRuntime::Thread> PucRuntime::find_threads(const SampledCall& call,
                                                         std::span<const Address> words,
                                                         Address& vm) {
  constexpr std::uint64_t largest_stack = 16 << 20;
  constexpr std::uint64_t status = 10;
  const Address sp = call.caller.sp();
  std::map<Address, Address> by_end;
  std::optional<Address> unprotected;
  for (const Address word : words) {
    const Address its_vm = objects_.vm_of(word);
    if (!its_vm || state().byte(word + status) != 0) continue;
    if (!vm) vm = its_vm;
    Address jump = state().pointer(word + layout_.thread.error_jump);
    if (!jump && !unprotected && !read_runs(word, call).runs.empty()) unprotected = word;
    if (jump - sp > largest_stack) continue;
    while (state().pointer(jump) > jump) jump = state().pointer(jump);
    by_end[jump] = word;
  }
  if (unprotected) by_end.emplace(Address(~0ULL), *unprotected);
  std::vector<Thread> threads;
  threads.reserve(by_end.size());
  for (const auto& [end, thread] : by_end) threads.push_back({thread, end});
  // The host may have called the main thread's outermost function without protection.
  if (!threads.empty() &&
      objects_.vm_of(threads.back().address) == threads.back().address + layout_.thread.size)
    threads.back().native_end = Address(~0ULL);
  return threads;
}

bool PucRuntime::was_called_from_native(Address record, const Call& caller) const {
  constexpr std::uint64_t call_status = 62;
  constexpr std::uint8_t fresh = 4;
  if (!layout_.is_5_1) return (state().byte(record + call_status) & fresh) != 0;
  constexpr std::array call_and_tail_call = {28, 29};
  return std::ranges::count(call_and_tail_call,
                            memory().byte(caller.pc - instruction_size) & 0x3f) == 0;
}

// The closure may have been collected since the sample. Its code lives longer.
std::optional<Prototype> PucRuntime::prototype_running(Address closure, Address pc) {
  constexpr std::size_t most_known = 20'000;
  auto prototype = objects_.prototype_of(closure);
  if (prototype && (prototype->has_run(pc) || pc == prototype->code.start)) {
    if (prototypes_.size() > most_known) prototypes_.clear();
    prototypes_[prototype->code.start] = prototype->address;
    return prototype;
  }
  const auto after = prototypes_.upper_bound(pc);
  return after != prototypes_.begin() ? objects_.prototype_at(std::prev(after)->second)
                                      : std::nullopt;
}

std::optional<Call> PucRuntime::call_of(Address closure, Address saved_pc, Address base) {
  const auto prototype = prototype_running(closure, saved_pc);
  if (!prototype) return std::nullopt;
  const Address pc = saved_pc == prototype->code.start ? saved_pc + instruction_size : saved_pc;
  if (!prototype->has_run(pc)) return std::nullopt;
  return Call{.prototype = *prototype, .pc = pc, .closure = closure, .base = base};
}

PucRuntime::Runs PucRuntime::read_runs(Address thread, const SampledCall& call) {
  // 5.1 keeps its records of calls in an array, and 5.4 in a list.
  constexpr std::uint64_t array_start = 80;
  constexpr std::uint64_t array_step = 40;
  constexpr std::uint64_t innermost_pc = 48;
  constexpr std::uint64_t link = 16;
  const bool is_array = layout_.is_5_1;
  const std::uint64_t function_in_record = is_array ? 8 : 0;
  const std::uint64_t pc_in_record = is_array ? 24 : 32;
  const auto moved = [&](Address start, Address pointer) {
    return after_move(call, start, pointer);
  };
  const Address stack = state().pointer(thread + layout_.thread.stack);
  const Address array = state().pointer(thread + array_start);
  const Address top = state().pointer(thread + layout_.thread.call);
  const Address innermost = is_array ? moved(array, top) : top;

  Runs found;
  Address callee;  // Set if the call before was a Lua function's.
  Address record = innermost;
  for (std::size_t count = 0; count < most_calls; ++count) {
    const Address next = is_array ? record - array_step : state().pointer(record + link);
    found.is_whole =
        is_array ? record == moved(array, array) : !next && record - thread < layout_.thread.size;
    const Address slot = moved(stack, state().pointer(record + function_in_record));
    if (found.is_whole || !objects_.holds_function(slot)) break;

    const Value function = objects_.value_at(state(), slot);
    if (function.address) {
      const Address saved_pc =
          record == innermost && is_array ? thread + innermost_pc : record + pc_in_record;
      const std::optional<Call> frame =
          call_of(function.address, state().pointer(saved_pc),
                  is_array ? moved(stack, state().pointer(record)) : slot + PucObjects::slot_size);
      if (!frame) break;
      if (!callee || was_called_from_native(callee, *frame)) found.runs.emplace_back();
      found.runs.back().push_back(*frame);
      found.starts_in_lua |= record == innermost;
    }
    callee = function.address ? record : Address();
    record = next;
  }
  return found;
}

// Constructors allocate before they save the pc, so it has to be found where the compiler keeps it.
Address PucRuntime::recover_pc(Call& innermost, std::vector<Address> words,
                               Address interpreter_sp) const {
  constexpr std::uint64_t spilled = 16;
  for (std::uint64_t slot = 0; slot < spilled; ++slot)
    words.push_back(state().pointer(interpreter_sp + slot * sizeof(Address)));
  const auto found = std::ranges::find_if(words, [&](Address word) {
    return word == innermost.pc || objects_.follows_constructor(innermost.prototype, word);
  });
  innermost.is_approximate = found == words.end();
  if (found == words.end()) return innermost.pc;
  // The compiler may also keep the pc as it was before it was advanced.
  const Address next = *found + instruction_size;
  const bool has_advanced = std::ranges::count(words, next) != 0 &&
                            objects_.follows_constructor(innermost.prototype, next);
  innermost.pc = has_advanced ? next : *found;
  return innermost.pc;
}

struct PucRuntime::Walk {
  const Backtrace& trace;
  std::deque<std::size_t> interpreters;  // Their native frames, from `frame` on.
  std::size_t frame = 0;
  MixedStack stack;

  bool is_within(std::size_t native, const Thread& thread) const {
    return native < trace.depth && trace.stack_pointers.at(native) < thread.native_end;
  }
};

// Returns false if the stack has to end here.
bool PucRuntime::add_thread(Walk& walk, const Thread& thread, Runs found) {
  MixedStack& stack = walk.stack;
  const auto add_run = [&] {
    std::ranges::copy(found.runs.front(), std::back_inserter(stack.frames));
    found.runs.pop_front();
  };
  for (; walk.is_within(walk.frame, thread); ++walk.frame) {
    if (walk.interpreters.empty() || walk.interpreters.front() != walk.frame) {
      stack.frames.emplace_back(walk.trace.addresses.at(walk.frame));
      continue;
    }
    if (found.runs.empty()) {
      // The interpreters further in may then be running a thread that was not found.
      if (found.is_whole) stack.frames = {};
      stack.lacks_thread = true;
      return false;
    }
    add_run();
    walk.interpreters.pop_front();
    // After a yield, the calls further out have no native frames.
    const bool is_last =
        walk.interpreters.empty() || !walk.is_within(walk.interpreters.front(), thread);
    while (is_last && walk.trace.complete && !found.runs.empty()) add_run();
    if (found.runs.empty() && !found.is_whole) return false;
  }
  return found.runs.empty();
}

LuaRuntime::MixedStack PucRuntime::walk(const SampledCall& call, const Backtrace& trace,
                                        Owner owner) {
  Walk walk{trace};
  auto& [native, interpreters, frame, stack] = walk;
  for (std::size_t index = 0; index < trace.depth; ++index) {
    if (is_interpreter(trace.addresses.at(index))) interpreters.push_back(index);
  }
  const std::vector<Thread> threads = find_threads(
      call, saved_words(call, trace, interpreters.empty() ? 2 : interpreters.back()), stack.vm);

  for (const Thread& thread : threads) {
    stack.threads.push_back(thread.address);
    Runs found = read_runs(thread.address, call);
    if (frame == 0 && !found.runs.empty() && !interpreters.empty()) {
      Call& innermost = found.runs.front().front();
      stack.position = !found.starts_in_lua
                           ? innermost.pc
                           : recover_pc(innermost, saved_words(call, trace, interpreters.front()),
                                        trace.stack_pointers.at(interpreters.front()));
      // The VM's helpers say nothing, and would make several sites of one line.
      if (found.starts_in_lua && owner == Owner::collector) frame = interpreters.front();
    }
    if (!add_thread(walk, thread, std::move(found))) return std::move(stack);
  }
  stack.lacks_thread = !interpreters.empty();
  stack.is_complete = trace.complete && !stack.lacks_thread;
  for (; frame < trace.depth; ++frame) stack.frames.emplace_back(trace.addresses.at(frame));
  return std::move(stack);
}

}  // namespace heapspy::lua
