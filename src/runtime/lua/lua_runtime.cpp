#include "runtime/lua/lua_runtime.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/lua/function_names.h"

namespace heapspy::lua {
namespace {

// Lua shows a line of a source that has no name, but that may well be data.
std::string chunk_text(const PagedMemory& memory, Address chunk, bool shows_contents) {
  constexpr std::size_t longest_path = 1024;
  constexpr std::size_t longest_source = 40;
  if (has_name(memory, chunk)) return memory.text(chunk + string_text + 1, longest_path);
  if (!shows_contents) return "[string]";
  const std::string source = memory.text(chunk + string_text, longest_source);
  return fmt::format("[string \"{}\"]", source.substr(0, source.find('\n')));
}

}  // namespace

ByteView LuaRuntime::code_of(AddressRange range) const {
  const ByteView rest = module_.image->constant_bytes_at(module_.file_address(range.start));
  return rest.first(std::min<std::uint64_t>(rest.size(), range.size()));
}

std::vector<Address> LuaRuntime::saved_words(const SampledCall& call, const Backtrace& trace,
                                             std::size_t depth) const {
  std::vector<Address> words;
  words.reserve((depth + 1) * Registers::callee_saved.size());
  for (const auto number : Registers::callee_saved)
    words.emplace_back(call.caller.values.at(number));
  for (std::size_t frame = 0; frame < depth && frame + 1 < trace.depth; ++frame) {
    Address slot = trace.stack_pointers.at(frame + 1) - 2 * sizeof(Address);
    for (std::size_t left = Registers::callee_saved.size();
         left > 0 && slot >= trace.stack_pointers.at(frame); --left, slot = slot - sizeof(Address))
      words.push_back(state().pointer(slot));
  }
  return words;
}

RuntimeReading LuaRuntime::read(const SampledCall& call, Backtrace& trace) {
  constexpr std::size_t most_collectors = 1024;
  const Owner owner = owner_of(call, trace);
  if (owner == Owner::allocator) return {.is_internal = true};
  RuntimeReading reading;
  Address vm;
  if (call.state != nullptr) {
    memory_.objects.start(*call.memory);
    memory_.state.start_without_pages(call.state == call.memory ? memory_.objects : *call.state);
    MixedStack stack = walk(call, trace, owner);
    write_frames(stack, trace);
    gather_name_roots(stack);
    reading.position = stack.position;
    reading.threads = std::move(stack.threads);
    reading.lacks_state = stack.lacks_thread && call.state != call.memory;
    vm = stack.vm;
    if (vm) last_vm_ = vm;
    if (vm && collectors_.size() < most_collectors) collectors_.try_emplace(vm);
    samples_without_vm_ += !vm && (stack.lacks_thread || allocator()) ? 1 : 0;
  } else if (std::ranges::any_of(trace.frames(),
                                 [this](Address frame) { return module_.range.contains(frame); })) {
    trace.complete = false;
  }
  // In a program with Lua linked in, other code may also call realloc through a pointer.
  const bool is_certain = vm || allocator() || call.state != call.memory;
  if (owner == Owner::collector && is_certain)
    reading.collector = last_vm_ ? last_vm_ : module_.range.start;
  return reading;
}

std::optional<std::uint32_t> LuaRuntime::function_of(const Prototype& prototype) {
  // An address may hold another prototype by the next sample.
  const auto [entry, is_new] = functions_in_sample_.try_emplace(prototype.address);
  if (is_new)
    entry->second = context_.frames.intern(
        {"lua", chunk_text(memory(), prototype.chunk, context_.shows_contents),
         prototype.first_line, prototype.last_line});
  return entry->second;
}

void LuaRuntime::write_frames(const MixedStack& stack, Backtrace& trace) {
  functions_in_sample_.clear();
  trace.depth = 0;
  trace.complete = false;
  const Call* previous = nullptr;
  for (const MixedFrame& frame : stack.frames) {
    if (trace.depth == Backtrace::deepest) return;
    const Call* const call = std::get_if<Call>(&frame);
    const Call* const callee = std::exchange(previous, call);
    if (call == nullptr) {
      trace.addresses.at(trace.depth++) = std::get<Address>(frame);
      continue;
    }
    // Recursion from one line is one frame, or each depth would be a site of its own.
    if (callee != nullptr && callee->pc == call->pc && call->pc) continue;
    const auto function = function_of(call->prototype);
    const int line =
        call->pc ? objects().line_at(call->prototype, call->prototype.index_before(call->pc)) : 0;
    const auto index = function ? context_.frames.intern(ScriptFrames::Frame{
                                      *function, std::max(line, 0), call->is_approximate})
                                : std::nullopt;
    if (!index) return;
    trace.addresses.at(trace.depth++) = Address(Backtrace::script_bit | *index);
    if (call->prototype.first_line == 0) context_.frames.name(*function, "main chunk");
  }
  trace.complete = stack.is_complete;
}

// Only the locals have to be read while the thread waits.
void LuaRuntime::gather_name_roots(const MixedStack& stack) {
  constexpr int most_searches = 8;
  constexpr std::size_t most_roots = 2000;
  // A line's later samples may all be brief, so no function can wait for the next search.
  const std::size_t sought = unnamed_.size();
  for (const auto& [prototype, function] : functions_in_sample_) {
    if (function && !context_.frames.names().contains(*function) &&
        name_searches_[*function] < most_searches && unnamed_.emplace(prototype, *function).second)
      ++name_searches_[*function];
  }
  if (unnamed_.size() == sought) return;
  const std::size_t roots_end = name_roots_.size() + most_roots;
  // Outer functions define, and inner ones only borrow.
  for (auto frame = stack.frames.rbegin();
       frame != stack.frames.rend() && name_roots_.size() < roots_end; ++frame) {
    const Call* const call = std::get_if<Call>(&*frame);
    if (call == nullptr) continue;
    if (call->pc) std::ranges::copy(objects().locals(*call), std::back_inserter(name_roots_));
    name_roots_.push_back({{}, {Value::Kind::lua_function, call->closure}});
  }
  name_roots_.push_back({{}, objects().registry(stack.vm)});
}

// A stack that is cut short may not lead to its function's name. Those before and after it may.
void LuaRuntime::find_names() {
  constexpr std::size_t most_kept = 64;
  std::vector<Binding> closures;
  for (const Binding& root : name_roots_) {
    if (root.value.kind == Value::Kind::lua_function && closures.size() < most_kept)
      closures.push_back(root);
  }
  std::ranges::copy(earlier_closures_, std::back_inserter(name_roots_));
  if (closures.size() > 1) earlier_closures_ = std::move(closures);
  std::map<Address, std::uint32_t> sought = std::exchange(not_found_, std::exchange(unnamed_, {}));
  sought.insert(not_found_.begin(), not_found_.end());
  std::set<Address> wanted;
  for (const auto& [prototype, function] : sought) wanted.insert(prototype);
  for (auto& [prototype, name] : find_function_names(objects(), std::exchange(name_roots_, {}),
                                                     wanted, context_.shows_contents)) {
    context_.frames.name(sought.at(prototype), std::move(name));
    not_found_.erase(prototype);
  }
}

void LuaRuntime::catch_up(const MemoryReader& memory, Seconds now, EventSink& events) {
  if (!unnamed_.empty()) {
    memory_.objects.start(memory);
    find_names();
  }
  if (!next_look_.passed()) return;
  const Stopwatch looking;
  for (auto entry = collectors_.begin(); entry != collectors_.end();) {
    auto& [vm, collector] = *entry;
    memory_.objects.start(memory);
    const auto state = objects().collector_of(vm);
    if (state && collector.state && *state != *collector.state) {
      // An incremental collector has just ended its marking, so the cycle before is all swept.
      events.accept(
          now, Collected{vm, state->is_incremental ? collector.last_cycle : collector.last_look});
      collector.last_cycle = collector.last_look;
    }
    collector.state = state;
    collector.last_look = now;
    entry = state ? std::next(entry) : collectors_.erase(entry);
  }
  next_look_ = Deadline(std::max(Seconds(0.005), 100 * looking.elapsed()));
}

std::vector<Notice> LuaRuntime::blind_spots(const std::string& subject) const {
  constexpr std::uint64_t enough = 8;
  if (last_vm_ || samples_without_vm_ < enough) return {};
  return {{.kind = NoticeKind::no_lua_frames,
           .subject = subject,
           .cause = "this build has a layout that heapspy does not know"}};
}

std::vector<RuntimeAllocator> LuaRuntime::allocators(const MemoryReader& /*memory*/) {
  const auto own = allocator();
  return own ? std::vector{*own} : std::vector<RuntimeAllocator>();
}

}  // namespace heapspy::lua
