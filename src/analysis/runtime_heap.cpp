#include "analysis/runtime_heap.h"

#include <algorithm>

#include "analysis/rounding.h"
#include "report/blame.h"
#include "report/runtime_frames.h"

namespace heapspy {

const KnownModule* find_runtime_module(const Observations& observed) {
  const KnownModule* first = nullptr;
  for (const KnownModule& module : observed.modules) {
    if (module.runtime && (first == nullptr || module.runtime < first->runtime)) first = &module;
  }
  return first;
}

const OpaqueRuntime* opaque_runtime_in(const Observations& observed) {
  const KnownModule* const module = find_runtime_module(observed);
  return module != nullptr && module->runtime ? find_opaque_runtime(*module->runtime) : nullptr;
}

bool is_code_of(const OpaqueRuntime& runtime, const Observations& observed, CodeLocation location) {
  const KnownModule* const module = observed.module(location.module);
  return module != nullptr && module->runtime == runtime.kind;
}

RuntimeHeap::RuntimeHeap(const Observations& observed, FrameNamer& namer,
                         const std::vector<Report::Frame>& frames)
    : observed_(observed), namer_(namer), frames_(frames), runtime_(opaque_runtime_in(observed)) {}

// The function that was really called, rather than one that is inlined in it.
Report::Frame RuntimeHeap::name(CodeLocation location) {
  const std::uint32_t index = namer_.name(std::span(&location, 1)).back();
  return frames_[index];
}

// An extension answers for the raw memory that it has the runtime allocate. Where references are
// counted it can also forget to drop one, but an installed one more likely just serves the script.
bool RuntimeHeap::is_for_extension(std::span<const CodeLocation> stack) {
  const std::span near = stack.first(std::min(stack.size(), longest_detour + 2));
  const auto outside = std::find_if(near.begin() + 1, near.end(), [&](CodeLocation location) {
    return !is_code_of(*runtime_, observed_, location);
  });
  if (outside == near.end()) return false;
  const Report::Frame caller = name(*outside);
  if (!caller.module || is_in_runtime(caller)) return false;
  // An allocator's entry may end in a jump to a function without a name.
  const std::optional<std::string> entry = name(outside[-1]).function;
  return !entry || entry->find("alloc") != std::string::npos ||
         (!runtime_->is_traced && caller.line);
}

bool RuntimeHeap::is_heap(const Report::Site& site, std::span<const CodeLocation> stack) {
  if (!(site.resident_bytes ? runtime_->heap_is_mapped : runtime_->heap_is_in_malloc)) return false;
  if (site.older_address) return site.resident_bytes.has_value();
  // A thread's stack is mapped by the C library, and so is not taken for the heap.
  if (stack.size() < 2 || !is_code_of(*runtime_, observed_, stack[1])) return false;
  if (runtime_->shares_module())
    return stack.size() > 2 && name(stack[2]).function == runtime_->mapper;
  return site.resident_bytes || !is_for_extension(stack);
}

void RuntimeHeap::claim(Report::Site& site, std::optional<StackId> stack) {
  if (runtime_ == nullptr || site.verdict == Verdict::lost ||
      !is_heap(site, stack ? observed_.stacks.stack(*stack).frames : std::vector<CodeLocation>()))
    return;
  site.runtime_heap = true;
  (site.older_address    ? older_bytes_
   : site.resident_bytes ? mapped_bytes_
                         : block_bytes_) += static_cast<double>(site.resident());
  if (site.verdict != Verdict::growing) return;
  site.verdict = Verdict::undecided;
  rate_ += site.resident_growth();
}

std::optional<Report::RuntimeHeap> RuntimeHeap::describe_size(
    const Report::Resident& resident) const {
  const std::uint64_t blocks = resident.heap_bytes.value_or(0);
  const std::uint64_t bytes = (runtime_->heap_is_mapped ? resident.anonymous_bytes : 0) +
                              (runtime_->heap_is_in_malloc ? blocks : 0);
  const std::uint64_t all = resident.anonymous_bytes + blocks + resident.stack_bytes +
                            resident.allocator_free_bytes.value_or(0);
  // Unless malloc's heap has been walked, it cannot be told from the runtime's.
  if (bytes <= all / 2 || (!resident.heap_bytes && !runtime_->shares_module())) return std::nullopt;
  return Report::RuntimeHeap{.bytes = bytes};
}

std::optional<Report::RuntimeHeap> RuntimeHeap::describe(const Report::Process& process) const {
  if (runtime_ == nullptr || !process.memory) return std::nullopt;
  const Report::Memory& memory = *process.memory;
  if (process.kind == ProcessKind::scanned)
    return memory.resident ? describe_size(*memory.resident) : std::nullopt;

  // New blocks and mappings may only have replaced older ones.
  const Report::Growth growth = memory.growth.value_or(Report::Growth{});
  const double seen = std::min(mapped_bytes_, growth.mapping_bytes) +
                      std::min(block_bytes_, std::max(growth.site_bytes, 0.0));
  // The pages of a heap that was reserved before the attach are touched without any call.
  const double unseen =
      !runtime_->heap_is_mapped
          ? 0
          : std::max(growth.unexplained_bytes, 0.0) +
                std::clamp(growth.mapping_bytes - mapped_bytes_, 0.0, older_bytes_);
  const double bytes = seen + unseen;
  const auto of_process = observed_.memory.growth(observed_.watched);
  constexpr double noticeable = 512 << 10;
  const double rise = static_cast<double>(memory.resident_bytes_end) -
                      static_cast<double>(memory.resident_bytes_start) - growth.file_bytes;
  const bool carries_process = of_process && bytes >= noticeable && bytes > rise / 2;
  // Every program's heap grows as it starts.
  if (rate_ <= 0 && !carries_process && (bytes < noticeable || process.is_finished()))
    return std::nullopt;

  Report::RuntimeHeap heap{.bytes = whole(bytes),
                           .certain = !runtime_->maps_other_things && seen > 2 * unseen};
  const double rate =
      carries_process ? of_process->bytes_per_second * std::min(bytes / rise, 1.0) : rate_;
  if (rate > 0) heap.growth_bytes_per_second = rounded(rate, 10);
  return heap;
}

void leave_out_bookkeeping(Report& report, const Report::Process& process) {
  if (!process.runtime_heap) return;
  const auto is_own = [&](const Report::Site& site) {
    return site.verdict == Verdict::growing && is_runtimes_own(report, site);
  };
  std::uint64_t bytes = 0;
  for (const Report::Site& site : report.sites) bytes += is_own(site) ? site.resident() : 0;
  if (bytes > process.runtime_heap->bytes / 20) return;
  for (Report::Site& site : report.sites) {
    if (is_own(site)) site.verdict = Verdict::undecided;
  }
}

}  // namespace heapspy
