#include "report/memory_phrases.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "report/frames.h"
#include "report/peak_phrases.h"
#include "report/phrases.h"
#include "report/runtime_phrases.h"

namespace heapspy {
namespace {

struct MemoryPart {
  double bytes;
  std::string name;
};

// The kernel's counts, and the pages that an attach touches, waver by less than this.
constexpr double wavering_bytes = 256 << 10;

// Largest first, without those under `smallest` or a twentieth of the largest.
std::string list_parts(std::vector<MemoryPart> parts, double smallest,
                       const std::function<std::string(double)>& amount_text) {
  std::ranges::stable_sort(parts, std::greater(),
                           [](const MemoryPart& part) { return std::abs(part.bytes); });
  smallest = std::max(smallest, std::abs(parts.front().bytes) / 20);
  std::vector<std::string> words;
  for (const auto& [bytes, name] : parts) {
    if (std::abs(bytes) >= smallest) words.push_back(amount_text(bytes) + " " + name);
  }
  return fmt::to_string(fmt::join(words, ", "));
}

// Takes the growth of a runtime's heap out of the parts that it is counted in.
double take_runtime_heap(const Report::Process& process, Report::Growth& growth) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  if (runtime == nullptr || !process.runtime_heap) return 0;
  double taken = 0;
  const auto take_from = [&](double& part) {
    const double amount =
        std::min(std::max(part, 0.0), static_cast<double>(process.runtime_heap->bytes) - taken);
    part -= amount;
    taken += amount;
  };
  if (runtime->heap_is_mapped) take_from(growth.unexplained_bytes);
  if (runtime->heap_is_mapped) take_from(growth.mapping_bytes);
  if (runtime->heap_is_in_malloc) take_from(growth.site_bytes);
  return taken;
}

std::string change_text(const Report::Process& process, const Report::Memory& memory) {
  Report::Growth growth = memory.growth.value_or(Report::Growth{});
  const double in_heap = take_runtime_heap(process, growth);
  const std::vector<MemoryPart> parts = {
      {growth.site_bytes, growth.site_bytes < 0 ? "freed" : "allocated and not freed"},
      {growth.allocator_free_bytes.value_or(0), "of free memory that the allocator keeps"},
      {growth.mapping_bytes, "taken with mmap"},
      {growth.shared_bytes.value_or(0), "of shared memory"},
      {growth.file_bytes, "of code and mapped files"},
      {growth.stack_bytes, "of thread stacks"},
      {in_heap, runtime_heap_place(process)},
      {growth.unexplained_bytes, "that no watched call accounts for"}};
  const std::string start = format_bytes(memory.resident_bytes_start);
  const std::string end = format_bytes(memory.resident_bytes_end);
  const std::string causes = list_parts(parts, wavering_bytes, signed_bytes_text);
  if (start == end && causes.empty()) return fmt::format("Resident memory stayed at {}.", end);
  return fmt::format("Resident memory went from {} to {}{}{}.", start, end,
                     causes.empty() ? "" : ": ", causes);
}

std::string contents_text(const Report::Resident& resident) {
  const auto amount = [](std::optional<std::uint64_t> bytes) {
    return static_cast<double>(bytes.value_or(0));
  };
  return list_parts(
      {{amount(resident.heap_bytes), "of used heap and its overhead"},
       {amount(resident.allocator_free_bytes), "of free memory that the allocator keeps"},
       {amount(resident.anonymous_bytes),
        resident.heap_bytes ? "of globals and other data" : "of heap and other data"},
       {amount(resident.stack_bytes), "of thread stacks"},
       {amount(resident.shared_bytes), "of shared memory"},
       {amount(resident.file_bytes), "of code and mapped files"}},
      1, [](double bytes) { return format_bytes(bytes); });
}

}  // namespace

std::vector<std::string> memory_sentences(const Report::Process& process) {
  if (!process.memory) return {};
  std::vector<std::string> sentences;
  if (process.kind == ProcessKind::watched)
    sentences.push_back(change_text(process, *process.memory));
  const std::string contents = contents_text(process.memory->resident.value_or(Report::Resident{}));
  if (!contents.empty()) sentences.push_back(fmt::format("It holds {}.", contents));
  if (process.memory->earlier_peak_bytes) sentences.push_back(earlier_peak_text(process));
  return sentences;
}

}  // namespace heapspy
