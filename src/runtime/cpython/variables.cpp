#include "runtime/cpython/variables.h"

#include <algorithm>

#include "python/frames.h"

namespace heapspy::python {
namespace {

// A thread's control block has a pointer to itself here, and to its table of thread-local blocks.
bool is_glibcs(const MemoryReader& memory, Address thread_pointer) {
  return memory.read_pointer(thread_pointer + 16) == thread_pointer &&
         memory.read_pointer(thread_pointer + 24) != thread_pointer;
}

CallPath path_to_thread(const Interpreter& interpreter, const MemoryReader& memory,
                        Address thread_pointer) {
  const std::vector<Load> loads = loads_of(
      interpreter,
      interpreter.minor < 12 ? "_PyThreadState_UncheckedGet" : "_PyThreadState_GetCurrent", memory);
  if (loads.empty()) return {};
  const Load& last = loads.back();
  if (last.base == Load::Base::none) {
    if (!interpreter.range_of("_PyRuntime").contains(Address(last.offset))) return {};
    return {.loads = {last.offset}};
  }
  if (last.base == Load::Base::thread_pointer)
    return {.is_thread_local = true, .loads = {last.offset}};
  // A thread that holds the GIL has used the module's block, so its entry is up to date.
  constexpr std::uint64_t most_modules = 1 << 16;
  const auto index = memory.read<std::array<std::uint64_t, 2>>(last.index);
  if (!index || (*index)[0] - 1 >= most_modules || !is_glibcs(memory, thread_pointer)) return {};
  return {.is_thread_local = true, .loads = {8, 16 * (*index)[0], (*index)[1] + last.offset}};
}

bool leads_to_a_thread(const CallPath& path, const MemoryReader& memory, Address thread_pointer,
                       const std::vector<Thread>& threads) {
  Address at = path.is_thread_local ? thread_pointer : Address();
  for (const std::uint64_t offset : path.loads) {
    const auto next = memory.read<Address>(at + offset);
    if (!next) return false;
    if (static_cast<std::int64_t>(next->value()) <= 0) return true;
    at = *next;
  }
  // It may have started since the list was read.
  return std::ranges::count(threads, memory.read_pointer(at + FrameLayout::threads_interpreter),
                            &Thread::interpreter) != 0;
}

}  // namespace

std::vector<Load> loads_of(const Interpreter& interpreter, std::string_view function,
                           const MemoryReader& memory) {
  const AddressRange range = interpreter.range_of(function);
  const Module& module = *interpreter.module;
  const ByteView rest = module.image->constant_bytes_at(module.file_address(range.start));
  return find_loads(rest.first(std::min(rest.size(), range.size())), range.start, memory);
}

CallPath find_running_call(const Interpreter& interpreter, const MemoryReader& memory) {
  const std::vector<Thread> threads = list_threads(interpreter, memory);
  if (threads.empty()) return {};
  const Address oldest = threads.back().id;
  CallPath path = path_to_thread(interpreter, memory, oldest);
  if (path.loads.empty() || !leads_to_a_thread(path, memory, oldest, threads)) return {};
  const FrameLayout& layout = frame_layout(interpreter.minor);
  if (layout.is_top_frame_in_record) path.loads.push_back(layout.loop_record);
  path.loads.push_back(layout.top_frame);
  path.caller_field = layout.previous;
  path.position_fields = {layout.position};
  // There the position is only an index.
  if (interpreter.minor == 10) path.position_fields.push_back(layout.code);
  return path;
}

std::optional<Address> find_tracer(const Interpreter& interpreter, const MemoryReader& memory) {
  const AddressRange runtime = interpreter.range_of("_PyRuntime");
  std::vector<Load> fields = loads_of(interpreter, "PyRefTracer_GetTracer", memory);
  std::erase_if(fields, [&](const Load& load) { return !runtime.contains(Address(load.offset)); });
  if (fields.size() != 2) return std::nullopt;
  const std::uint64_t slot = std::min(fields[0].offset, fields[1].offset);
  // Unoptimised code reads the pointer again after testing it, and would call a cleared one.
  const std::vector<Load> uses = loads_of(interpreter, birth_function, memory);
  if (std::ranges::count(uses, slot, &Load::offset) != 1) return std::nullopt;
  return Address(slot);
}

}  // namespace heapspy::python
