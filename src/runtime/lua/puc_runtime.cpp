#include "runtime/lua/puc_runtime.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <cstdint>
#include "runtime_arch/code_facts.h"

namespace heapspy::lua {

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

PucRuntime::Runs PucRuntime::read_runs(Address thread, const SampledCall& call) {
  // 5.1 keeps its records of calls in an array, and 5.4 in a list.
  constexpr std::uint64_t array_start = 80;
  constexpr std::uint64_t array_step = 40;
  constexpr std::uint64_t innermost_pc = 48;
  constexpr std::uint64_t link = 16;
  const bool is_array = layout_.is_5_1;
  // The stack or that array may be the very block that has just moved. While it moves, 5.4.6 and
  // later have offsets into the stack.
  const auto moved = [&](Address start, Address pointer) {
    return !start || start == call.old_block ? call.new_block + (pointer - start) : pointer;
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
    const Address slot = moved(stack, state().pointer(record + (is_array ? 8 : 0)));
    if (found.is_whole || !objects_.holds_function(slot)) break;

    const Value function = objects_.value_at(state(), slot);
    if (function.address) {
      const Address saved = state().pointer(!is_array             ? record + 32
                                            : record == innermost ? thread + innermost_pc
                                                                  : record + 24);
      const auto prototype = prototype_running(function.address, saved);
      if (!prototype) break;
      const Call frame{
          .prototype = *prototype,
          .pc = saved == prototype->code.start ? saved + instruction_size : saved,
          .closure = function.address,
          .base = is_array ? moved(stack, state().pointer(record)) : slot + PucObjects::slot_size};
      if (!prototype->has_run(frame.pc)) break;
      if (!callee || was_called_from_native(callee, frame)) found.runs.emplace_back();
      found.runs.back().push_back(frame);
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
  if (found != words.end()) innermost.pc = *found;
  return innermost.pc;
}

LuaRuntime::MixedStack PucRuntime::walk(const SampledCall& call, const Backtrace& trace,
                                        Owner owner) {
  std::vector<std::size_t> interpreters;
  for (std::size_t frame = 0; frame < trace.depth; ++frame) {
    if (is_interpreter(trace.addresses.at(frame))) interpreters.push_back(frame);
  }
  MixedStack stack;
  const std::vector<Thread> threads = find_threads(
      call, saved_words(call, trace, interpreters.empty() ? 2 : interpreters.back()), stack.vm);

  std::size_t frame = 0;
  auto interpreter = interpreters.begin();
  for (const Thread& thread : threads) {
    stack.threads.push_back(thread.address);
    Runs found = read_runs(thread.address, call);
    const auto add_run = [&] {
      std::ranges::copy(found.runs.front(), std::back_inserter(stack.frames));
      found.runs.pop_front();
    };
    if (frame == 0 && !found.runs.empty() && !interpreters.empty()) {
      Call& innermost = found.runs.front().front();
      stack.position = !found.starts_in_lua
                           ? innermost.pc
                           : recover_pc(innermost, saved_words(call, trace, *interpreter),
                                        trace.stack_pointers.at(*interpreter));
      // The VM's helpers say nothing, and would make several sites of one line.
      if (found.starts_in_lua && owner == Owner::collector) frame = *interpreter;
    }
    for (; frame < trace.depth && trace.stack_pointers.at(frame) < thread.native_end; ++frame) {
      if (interpreter == interpreters.end() || *interpreter != frame) {
        stack.frames.emplace_back(trace.addresses.at(frame));
        continue;
      }
      if (found.runs.empty()) {
        // The interpreters further in may then be running a thread that was not found.
        if (found.is_whole) stack.frames = {};
        stack.lacks_thread = true;
        return stack;
      }
      add_run();
      // After a yield, the calls further out have no native frames.
      const bool is_last = ++interpreter == interpreters.end() ||
                           trace.stack_pointers.at(*interpreter) >= thread.native_end;
      while (is_last && trace.complete && !found.runs.empty()) add_run();
      if (found.runs.empty() && !found.is_whole) return stack;
    }
    if (!found.runs.empty()) return stack;
  }
  stack.lacks_thread = interpreter != interpreters.end();
  stack.is_complete = trace.complete && !stack.lacks_thread;
  for (; frame < trace.depth; ++frame) stack.frames.emplace_back(trace.addresses.at(frame));
  return stack;
}

}  // namespace heapspy::lua
