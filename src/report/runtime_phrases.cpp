#include "report/runtime_phrases.h"

#include <fmt/format.h>

#include "base/units.h"
#include "report/frames.h"
#include "report/phrases.h"

namespace heapspy {

std::string runtime_heap_place(const Report::Process& process) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  if (runtime == nullptr || !process.runtime_heap) return "";
  return fmt::format("{}in {}", process.runtime_heap->certain ? "" : "probably ", runtime->heap);
}

std::string runtime_heap_headline(const Report::Process& process) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  if (runtime == nullptr || !process.runtime_heap) return "";
  const Report::RuntimeHeap& heap = *process.runtime_heap;
  const std::string place = runtime_heap_place(process);
  const std::string what =
      process.kind == ProcessKind::scanned
          ? fmt::format("Most of its memory, {}, is {}.", format_bytes(heap.bytes), place)
      : heap.growth_bytes_per_second
          ? fmt::format("Growth{} {}: {}.", heap.certain ? "" : ",", place,
                        rate_text(*heap.growth_bytes_per_second))
          : fmt::format("Undecided: it grew by {}, {}, {}.", format_bytes(heap.bytes), place,
                        process.balance.headline == Headline::levelling_off
                            ? "and then levelled off"
                            : "but has not been shown to keep growing");
  return fmt::format("{} heapspy cannot see which objects those are{}; {} can.", what,
                     runtime->is_traced ? ", or whether they are garbage" : "", runtime->tool);
}

std::string runtime_heap_remark(const Report::Process& process) {
  if (opaque_runtime_of(process) == nullptr || !process.runtime_heap) return "";
  return fmt::format(" Apart from that, it {} {}, {}.",
                     process.kind == ProcessKind::scanned ? "holds" : "grew by",
                     format_bytes(process.runtime_heap->bytes), runtime_heap_place(process));
}

std::string runtime_heap_caveat(const Report::Process& process) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  return runtime == nullptr ? ""
                            : fmt::format(" That leaves out the objects in {}.", runtime->heap);
}

std::string runtime_advice(std::string_view sentence, const Report::Process& process) {
  const bool is_running = process.end == WatchEnd::detached && !process.core;
  return fmt::format(fmt::runtime(sentence), is_running ? std::to_string(process.pid) : "PID");
}

}  // namespace heapspy
