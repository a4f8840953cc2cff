#include "runtime/lua/luajit_runtime.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

namespace heapspy::lua {
namespace {

// In the native frame of an entry into the interpreter.
constexpr std::uint64_t entry_results = 8;
constexpr std::uint64_t entry_thread = 16;
constexpr std::uint64_t entry_pc = 24;
constexpr std::uint64_t entry_previous = 32;
// In a thread.
constexpr std::uint64_t thread_base = 32;
constexpr std::uint64_t thread_stack = 56;
constexpr std::uint64_t thread_entry = 80;

}  // namespace

struct JitRuntime::Walk {
  const SampledCall& call;
  Owner owner;
  MixedStack stack;
  std::map<Address, JitPlace> places;  // By thread: how far out its frames have been read.
};

JitRuntime::JitRuntime(const Module& module, const RuntimeContext& context)
    : LuaRuntime(module, context) {
  find_allocator();
}

// The stack to a little past the running frame, and the part of the VM that says what is running.
ThreadShape JitRuntime::thread_shape() const {
  return {.size = 96,
          .tag_field = 9,
          .tag = 6,
          .parts = {{{thread_stack, thread_base, 0, 1024}, {16, 16, 0, 400}}}};
}

// lua_newstate puts the built-in allocator in place of a marker, 0x4d50.
void JitRuntime::find_allocator() {
  std::vector<std::uint64_t> places = module().image->find_constant({"\x50\x4d\0\0", 4});
  module().image->for_each_symbol([&](const Symbol& symbol) {
    if (symbol.name == "lua_newstate" || symbol.name == "luaL_newstate")
      places.push_back(symbol.address);
  });
  for (const std::uint64_t place : places) {
    const AddressRange maker = function_at(module().at(place));
    for (const Address taken : find_addresses_taken(code_of(maker), maker.start)) {
      const AddressRange function = function_at(taken);
      if (function.start != taken || !starts_by_testing_fourth_argument(code_of(function)))
        continue;
      allocator_ = {
          .name = "lj_alloc_f", .code = function, .block_argument = 2, .size_argument = 4};
      vm_makers_.push_back(maker);
    }
  }
}

// A new VM's first arena and its own block are given back all at once, without the allocator.
LuaRuntime::Owner JitRuntime::owner_of(const SampledCall& call, const Backtrace& trace) {
  const bool is_object = allocator_ && call.function == allocator_->code.start;
  for (const Address frame :
       trace.frames().first(std::min<std::size_t>(trace.depth, is_object ? 1 : 3))) {
    if (std::ranges::any_of(vm_makers_,
                            [frame](AddressRange maker) { return maker.contains(frame); }) &&
        (is_object || !call.can_resize))
      return Owner::allocator;
  }
  return is_object ? Owner::collector : Owner::program;
}

// The table of the instructions' handlers is the first long run of code addresses in the VM.
void JitRuntime::learn_interpreter(Address vm) {
  constexpr std::uint64_t handler_count = 97;
  constexpr std::uint64_t largest_vm = 8192;
  if (helpers_.copy_table != helpers_.new_key) return;
  Address table = vm;
  for (Address word = vm; word - table < handler_count * sizeof(Address);
       word = word + sizeof(Address)) {
    if (word - vm > largest_vm) return;
    if (!module().range.contains(memory().pointer(word))) table = word + sizeof(Address);
  }
  const auto helper_of = [&](std::uint64_t operation) {
    constexpr std::uint64_t longest_handler = 512;
    const Address handler = memory().pointer(table + operation * sizeof(Address));
    const auto calls = find_calls(code_of({handler, handler + longest_handler}), handler);
    return calls.empty() ? Address() : calls.front().target;
  };
  interpreter_ = function_at(memory().pointer(table));
  // While a trace is recorded, every instruction has the same handler, and this is tried again.
  constexpr std::uint64_t copy_table = 53;
  constexpr std::uint64_t set_by_string = 61;
  helpers_ = {helper_of(copy_table), helper_of(set_by_string)};
}

// Null unless a thread counts this frame among its entries.
Address JitRuntime::thread_entered_at(Address frame) const {
  const Address thread = state().pointer(frame + entry_thread);
  if (!objects_.vm_of(thread)) return {};
  Address entry = state().pointer(thread + thread_entry).align_down(4);
  for (Address below; entry > below && entry < frame;)
    below = std::exchange(entry, state().pointer(entry + entry_previous).align_down(4));
  return entry == frame ? thread : Address();
}

// A trace, or the handler of its exit, has moved the stack pointer by an amount that no table
// gives.
Address JitRuntime::find_entry_above(Address sp) const {
  constexpr std::uint64_t farthest = 2048;
  for (Address frame = sp.align_up(16); frame - sp < farthest; frame = frame + 16) {
    if (thread_entered_at(frame)) return frame;
  }
  return {};
}

// False if the stack has to end here.
bool JitRuntime::add_run(Walk& walk, Address entry, std::optional<Address> trace_return) {
  constexpr std::uint64_t vm_state = 184;
  constexpr std::int32_t in_trace_exit = -4;
  const Address thread = state().pointer(entry + entry_thread);
  const Address vm = objects_.vm_of(thread);
  const bool is_innermost = walk.places.empty();
  if (is_innermost) walk.stack.vm = vm;
  // The VM protects some work of its own with an entry that runs no Lua.
  if (state().get<std::int32_t>(entry + entry_results) < 0) return true;

  const Address stack = state().pointer(thread + thread_stack);
  const bool has_moved = stack == walk.call.old_block;
  const Address bottom = (has_moved ? walk.call.new_block : stack) + 2 * JitObjects::slot_size;
  const auto [known, is_new] = walk.places.try_emplace(thread);
  JitPlace& place = known->second;
  if (is_new) walk.stack.threads.push_back(thread);
  const std::int32_t activity = state().get<std::int32_t>(vm + vm_state);
  if (trace_return) {
    const auto found = is_new ? traces_.place_of(thread, *trace_return, helpers_) : std::nullopt;
    if (!found || has_moved) return false;
    place = *found;
  } else {
    if (is_new)
      place.base =
          bottom + (state().pointer(thread + thread_base) - stack) - 2 * JitObjects::slot_size;
    place.pc = state().pointer(entry + entry_pc);
    // The compiler runs before the pc is saved.
    place.is_approximate = is_innermost && activity <= in_trace_exit;
  }
  if (is_innermost) {
    constexpr std::uint64_t builtin_number = 10;
    constexpr std::uint8_t c_function = 1;
    walk.stack.position = trace_return.value_or(place.pc);
    // The VM's helpers say nothing, and would make several sites of one line.
    const Value function = frames_.value_at(place, place.function_slot());
    const bool is_in_c = function.kind == Value::Kind::builtin &&
                         memory().byte(function.address + builtin_number) == c_function;
    if (walk.owner == Owner::collector && !is_in_c) walk.stack.frames.clear();
  }

  std::vector<Call> calls;
  const bool is_whole = frames_.read_run(place, most_calls, calls);
  std::ranges::copy(calls, std::back_inserter(walk.stack.frames));
  return is_whole && place.base >= bottom;
}

// Null unless the native frame is running Lua.
Address JitRuntime::entry_for(Address pc, Address sp, bool is_generated) const {
  if (is_generated || interpreter_.contains(pc)) return find_entry_above(sp);
  const bool may_be_interpreter = interpreter_.size() == 0 && module().range.contains(pc);
  return may_be_interpreter && thread_entered_at(sp) ? sp : Address();
}

LuaRuntime::MixedStack JitRuntime::walk(const SampledCall& call, const Backtrace& trace,
                                        Owner owner) {
  constexpr int most_restarts = 4;
  Walk walk{call, owner};
  for (const Address word : saved_words(call, trace, owner == Owner::collector ? 3 : 0)) {
    if (!walk.stack.vm) walk.stack.vm = objects_.vm_of(word);
  }
  if (walk.stack.vm) learn_interpreter(walk.stack.vm);

  const Backtrace* native = &trace;
  int restarts = 0;
  for (std::size_t frame = 0; frame < native->depth; ++frame) {
    const Address pc = native->addresses.at(frame);
    const Address sp = native->stack_pointers.at(frame);
    const bool is_generated =
        !module().range.contains(pc) && context().code.module_at(pc) == nullptr;
    const Address entry = entry_for(pc, sp, is_generated);
    if (!entry) {
      walk.stack.frames.emplace_back(pc);
      walk.stack.lacks_thread |= is_generated || interpreter_.contains(pc);
      if (interpreter_.contains(pc)) return std::move(walk.stack);
      continue;
    }
    learn_interpreter(objects_.vm_of(state().pointer(entry + entry_thread)));
    // In a trace's exit, the Lua stack is being put together again.
    const bool is_exiting = entry != sp && !is_generated;
    if (is_exiting || !add_run(walk, entry, is_generated ? std::optional(pc + 1) : std::nullopt))
      return std::move(walk.stack);
    if (!is_generated) continue;

    if (++restarts > most_restarts || interpreter_.size() == 0) return std::move(walk.stack);
    Registers registers;
    registers.values[Registers::stack_pointer] = entry.value();
    registers.values[Registers::program_counter] = interpreter_.start.value();
    StackMemory stack(state());
    native = &context().unwinder.unwind(registers, stack);
    frame = 0;
  }
  walk.stack.is_complete = native->complete && !walk.stack.lacks_thread;
  return std::move(walk.stack);
}

}  // namespace heapspy::lua
