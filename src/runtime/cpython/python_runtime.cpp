#include "runtime/cpython/python_runtime.h"

#include <fmt/format.h>

#include <algorithm>

namespace heapspy::python {
namespace {

constexpr std::uint8_t most_copied_frames = 128;
constexpr const char* replaced = "something else has replaced it";

}  // namespace

// The allocator is chosen before the first thread's state is made. A frame shows that the layout of
// threads is right, and the fast path is going to rely on that.
bool PythonRuntime::has_started(const MemoryReader& memory) const {
  const std::vector<Thread> threads = list_threads(interpreter_, memory);
  const CodeReader reader(interpreter_);
  bool is_idle = true;
  for (const Thread& thread : threads) {
    const FrameChain chain = read_frames(interpreter_.minor, memory, thread.state, 2);
    if (!chain.frames.empty() && reader.head(memory, chain.frames.front().code)) return true;
    is_idle = is_idle && chain.frames.empty() && chain.is_complete &&
              memory.read_pointer(thread.id) == thread.id;
  }
  return !threads.empty() && is_idle;
}

std::vector<RuntimeAllocator> PythonRuntime::allocators(const MemoryReader& memory) {
  if (watch_ != Watch::awaited || !has_started(memory)) return {};
  const AllocatorTables tables(interpreter_, memory, context_.code);
  if (tables.state() != AllocatorTables::State::own) {
    watch_ = Watch::not_hooked;
    if (tables.state() != AllocatorTables::State::on_malloc)
      why_not_hooked_ =
          tables.state() == AllocatorTables::State::replaced ? replaced : "its table was not found";
    return {};
  }
  std::vector<RuntimeAllocator> functions = tables.functions();
  first_swap_ = functions.front().swap;
  if (const auto& last = functions.back().swap; last && !last->recycled.empty())
    tracer_ = {last->slot};
  return functions;
}

void PythonRuntime::settle_allocators(const std::optional<std::string>& why_not_hooked) {
  watch_ = why_not_hooked ? Watch::not_hooked : Watch::hooked;
  why_not_hooked_ = why_not_hooked;
}

ThreadShape PythonRuntime::thread_shape() const {
  const FrameLayout& layout = frame_layout(interpreter_.minor);
  constexpr std::uint8_t record_size = 24;
  return {.size = static_cast<std::uint8_t>(layout.thread_id + sizeof(Address)),
          .parts = {{{.start_field = layout.top_frame,
                      .end_field = layout.top_frame,
                      .link = layout.previous,
                      .extra = layout.size,
                      .most_items = most_copied_frames,
                      .record_size = layout.is_top_frame_in_record ? record_size : std::uint8_t{0},
                      .record_field = layout.loop_record,
                      .code_field = layout.code}}},
          .roster = {(interpreter_.address_of("_PyRuntime") + layout.first_interpreter).value(),
                     layout.next_interpreter, layout.first_thread, FrameLayout::next_thread,
                     layout.thread_id}};
}

bool PythonRuntime::is_arena(const SampledCall& call, const Backtrace& trace) const {
  constexpr std::uint64_t arena_size = 1 << 20;
  return call.is_mapping && call.size == arena_size && trace.depth > 0 &&
         interpreter_.module->range.contains(trace.frames().front());
}

FrameChain PythonRuntime::frames_of_waiting(const SampledCall& call) {
  constexpr std::size_t most_threads = 1 << 16;
  const MemoryReader& memory = *call.memory;
  const auto frames_of = [&](Address thread) {
    const Address owner = memory.read_pointer(thread + frame_layout(interpreter_.minor).thread_id);
    return thread && owner == call.thread_pointer
               ? read_frames(interpreter_.minor, memory, thread, most_copied_frames)
               : FrameChain();
  };
  if (threads_.size() > most_threads) threads_.clear();
  Address& known = threads_[call.thread_pointer];
  FrameChain chain = frames_of(known);
  if (!chain.frames.empty()) return chain;
  for (const Thread& thread : list_threads(interpreter_, memory)) {
    if (thread.id == call.thread_pointer) chain = frames_of(known = thread.state);
    if (!chain.frames.empty()) break;
  }
  return chain;
}

CodeCache::Age PythonRuntime::age_of(Address code, const SampledCall& call) const {
  using enum CodeCache::Age;
  // The stub forgets code only if it sees it freed.
  if (call.code_log == nullptr || why_not_hooked_) return any;
  const bool waits = call.state == call.memory;
  return waits && call.code_log->take_if_unread(code) ? alive_now : read_before;
}

// Each call takes the place of the native frame of the loop that runs it. From there on, the
// interpreter's own frames only join one call to the next, and are left out.
void PythonRuntime::merge(const FrameChain& chain, const SampledCall& call, Backtrace& trace) {
  const AddressRange loop = interpreter_.range_of("_PyEval_EvalFrameDefault");
  native_.depth = std::exchange(trace.depth, 0);
  std::copy_n(trace.addresses.begin(), native_.depth, native_.addresses.begin());
  bool is_whole = true;
  const auto add = [&](std::optional<Address> frame) {
    is_whole = is_whole && frame && trace.depth < Backtrace::deepest;
    // Recursion from one line is one frame, or each depth would be a site of its own.
    if (is_whole && (trace.depth == 0 || trace.frames().back() != frame))
      trace.addresses.at(trace.depth++) = frame.value_or(Address());
  };
  auto next = chain.frames.begin();
  const auto add_calls_while = [&](const auto& is_here) {
    for (; next != chain.frames.end() && is_here(*next); ++next) {
      const auto index = code_.intern(*call.memory, *next, age_of(next->code, call));
      add(index ? std::optional(Address(Backtrace::script_bit | *index)) : std::nullopt);
    }
  };
  for (std::size_t depth = 0; depth < native_.depth; ++depth) {
    const Address pc = native_.addresses.at(depth);
    const Address end = depth + 1 < native_.depth ? trace.stack_pointers.at(depth + 1) : Address();
    add_calls_while([&](const Frame& frame) {
      return frame.loop ? frame.loop < end : loop.contains(pc) && next == chain.frames.begin();
    });
    if (next != chain.frames.begin() && next != chain.frames.end() && !next->loop) break;
    if (next == chain.frames.end() && !chain.is_complete) break;
    if (next == chain.frames.begin() || !interpreter_.module->range.contains(pc)) add(pc);
  }
  add_calls_while([](const Frame& /*frame*/) { return true; });
  trace.complete = trace.complete && chain.is_complete && is_whole;
}

RuntimeReading PythonRuntime::read(const SampledCall& call, Backtrace& trace) {
  if (watch_ != Watch::not_hooked && is_arena(call, trace)) return {.is_internal = true};
  if (code_.has_seen_jit()) return {};
  const AddressRange loop = interpreter_.range_of("_PyEval_EvalFrameDefault");
  const bool is_in_loop =
      std::ranges::any_of(trace.frames(), [loop](Address frame) { return loop.contains(frame); });
  samples_in_loop_ += is_in_loop && call.state != nullptr ? 1 : 0;
  const bool waits = call.state == call.memory;
  FrameChain chain;
  if (waits) {
    chain = frames_of_waiting(call);
  } else if (call.state != nullptr && call.copied_thread &&
             call.state->read_pointer(call.copied_thread +
                                      frame_layout(interpreter_.minor).thread_id) ==
                 call.thread_pointer) {
    chain = read_frames(interpreter_.minor, *call.state, call.copied_thread, most_copied_frames);
  }
  if (chain.frames.empty()) {
    trace.complete = trace.complete && !is_in_loop;
    return {.lacks_state = is_in_loop && !waits};
  }
  merge(chain, call, trace);
  return {.threads = {threads_[call.thread_pointer]}};
}

void PythonRuntime::catch_up(const MemoryReader& memory, Seconds /*now*/, EventSink& /*events*/) {
  code_.start_batch();
  if (watch_ != Watch::hooked || !first_swap_) return;
  if (memory.read_pointer(first_swap_->outer_slot) == first_swap_->original)
    settle_allocators(replaced);
  if (const auto now = tracer_.slot ? memory.read<Address>(tracer_.slot) : std::nullopt) {
    if (!tracer_.ours) tracer_.ours = *now;
    tracer_.is_lost = tracer_.is_lost || *now != tracer_.ours || !*now ||
                      interpreter_.module->range.contains(*now);
  }
}

std::vector<Notice> PythonRuntime::blind_spots(const std::string& subject) const {
  constexpr std::uint64_t enough = 8;
  std::vector<Notice> notices;
  const auto lacks_frames = [&](const char* cause) {
    notices.push_back({.kind = NoticeKind::no_python_frames, .subject = subject, .cause = cause});
  };
  if (code_.has_seen_jit()) {
    lacks_frames("its JIT compiler is on, which moves lines");
  } else if (!code_.has_read_any() && samples_in_loop_ >= enough) {
    lacks_frames("this build has a layout that heapspy does not know");
  }
  if (!tracer_.slot || tracer_.is_lost || watch_ != Watch::hooked) {
    notices.push_back({.kind = NoticeKind::reuse_unseen,
                       .subject = subject,
                       .cause = interpreter_.minor < 13   ? "has no hook for that before 3.13"
                                : watch_ != Watch::hooked ? "its own allocator was not hooked"
                                                          : "its hook for that was not free"});
  }
  if (why_not_hooked_) {
    notices.push_back({.kind = NoticeKind::function_not_watched,
                       .subject = "PyObject_Malloc",
                       .cause = fmt::format("sees the small objects of {} only as arenas, since it "
                                            "cannot hook their allocator: {}",
                                            subject, *why_not_hooked_)});
  }
  return notices;
}

}  // namespace heapspy::python
