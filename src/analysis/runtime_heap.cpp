#include "analysis/runtime_heap.h"

#include <algorithm>
#include <span>

#include "analysis/rounding.h"
#include "report/frames.h"

namespace heapspy {
namespace {

// Tells the memory of an opaque runtime's own heap from the native memory around it.
class HeapRecogniser {
 public:
  HeapRecogniser(const OpaqueRuntime& runtime, const Observations& observed, FrameNamer& namer,
                 const Report& report)
      : runtime_(runtime), observed_(observed), namer_(namer), report_(report) {}

  bool is_heap(const Report::Site& site, std::span<const CodeLocation> stack) {
    if (!(site.resident_bytes ? runtime_.heap_is_mapped : runtime_.heap_is_in_malloc)) return false;
    if (site.older_address) return site.resident_bytes.has_value();
    // A thread's stack is mapped by the C library, and so is not taken for the heap.
    if (stack.size() < 2 || !is_runtimes(stack[1])) return false;
    if (runtime_.shares_module())
      return stack.size() > 2 && name(stack[2]).function == runtime_.mapper;
    return site.resident_bytes || !is_for_extension(stack);
  }

 private:
  bool is_runtimes(CodeLocation location) const {
    const KnownModule* const module = observed_.module(location.module);
    return module != nullptr && module->runtime == runtime_.kind;
  }

  // The function that was really called, rather than one that is inlined in it.
  Report::Frame name(CodeLocation location) {
    const std::uint32_t index = namer_.name(std::span(&location, 1)).back();
    return report_.frames[index];
  }

  // An extension answers for the raw memory that it has the runtime allocate. Where references are
  // counted it can also forget to drop one, but an installed one more likely just serves the
  // script.
  bool is_for_extension(std::span<const CodeLocation> stack) {
    const std::span near = stack.first(std::min(stack.size(), longest_detour + 2));
    const auto outside = std::find_if(near.begin() + 1, near.end(), [&](CodeLocation location) {
      return !is_runtimes(location);
    });
    if (outside == near.end()) return false;
    const Report::Frame caller = name(*outside);
    if (!caller.module || is_in_system(caller)) return false;
    // An allocator's entry may end in a jump to a function without a name.
    const std::optional<std::string> entry = name(outside[-1]).function;
    return !entry || entry->find("alloc") != std::string::npos ||
           (!runtime_.is_traced && caller.line);
  }

  const OpaqueRuntime& runtime_;
  const Observations& observed_;
  FrameNamer& namer_;
  const Report& report_;
};

void give_to_runtime(Evidence& evidence, std::size_t site) {
  if (evidence.owners.back().kind != OwnerKind::runtime_heap)
    evidence.owners.push_back({OwnerKind::runtime_heap});
  evidence.sites[site].owner = static_cast<std::uint32_t>(evidence.owners.size() - 1);
}

bool is_lost_site(const Evidence& evidence, std::size_t site) {
  return evidence.owners[evidence.sites[site].owner].kind == OwnerKind::lost;
}

std::optional<Report::RuntimeHeap> size_of_heap(const OpaqueRuntime& runtime,
                                                const Report::Resident& resident) {
  const std::uint64_t blocks = resident.heap_bytes.value_or(0);
  const std::uint64_t bytes = (runtime.heap_is_mapped ? resident.anonymous_bytes : 0) +
                              (runtime.heap_is_in_malloc ? blocks : 0);
  const std::uint64_t all = resident.anonymous_bytes + blocks + resident.stack_bytes +
                            resident.allocator_free_bytes.value_or(0);
  // Unless malloc's heap has been walked, it cannot be told from the runtime's.
  if (bytes <= all / 2 || (!resident.heap_bytes && !runtime.shares_module())) return std::nullopt;
  return Report::RuntimeHeap{.bytes = bytes};
}

std::optional<Report::RuntimeHeap> describe_growth(const OpaqueRuntime& runtime,
                                                   const Report& report,
                                                   const Report::Memory& memory,
                                                   std::optional<Growth> of_process) {
  double older = 0;
  double mapped = 0;
  double blocks = 0;
  double rate = 0;
  for (const Report::Site& site : report.sites) {
    if (!site.runtime_heap) continue;
    (site.older_address    ? older
     : site.resident_bytes ? mapped
                           : blocks) += static_cast<double>(site.resident());
    rate += site.reason == Reason::runtime_heap ? site.resident_growth() : 0;
  }
  // New blocks and mappings may only have replaced older ones.
  const Report::Growth growth = memory.growth.value_or(Report::Growth{});
  const double seen =
      std::min(mapped, growth.mapping_bytes) + std::min(blocks, std::max(growth.site_bytes, 0.0));
  // The pages of a heap that was reserved before the attach are touched without any call.
  const double unseen = !runtime.heap_is_mapped
                            ? 0
                            : std::max(growth.unexplained_bytes, 0.0) +
                                  std::clamp(growth.mapping_bytes - mapped, 0.0, older);
  const double bytes = seen + unseen;
  constexpr double noticeable = 512 << 10;
  const double rise = static_cast<double>(memory.resident_bytes_end) -
                      static_cast<double>(memory.resident_bytes_start) - growth.file_bytes;
  const bool carries_process = of_process && bytes >= noticeable && bytes > rise / 2;
  // Every program's heap grows as it starts.
  if (rate <= 0 && !carries_process &&
      (bytes < noticeable || report.processes.front().is_finished()))
    return std::nullopt;

  Report::RuntimeHeap heap{.bytes = whole(bytes),
                           .certain = !runtime.maps_other_things && seen > 2 * unseen};
  if (carries_process) rate = of_process->bytes_per_second * std::min(bytes / rise, 1.0);
  if (rate > 0) heap.growth_bytes_per_second = rounded(rate, 10);
  return heap;
}

}  // namespace

const KnownModule* find_runtime_module(const Observations& observed) {
  const KnownModule* first = nullptr;
  for (const KnownModule& module : observed.modules) {
    if (module.runtime && (first == nullptr || module.runtime < first->runtime)) first = &module;
  }
  return first;
}

void find_runtime_heap(const Observations& observed, FrameNamer& namer, Evidence& evidence) {
  const OpaqueRuntime* const runtime = opaque_runtime_of(evidence.report.processes.front());
  if (runtime == nullptr) return;
  HeapRecogniser recogniser(*runtime, observed, namer, evidence.report);
  const auto& ledgers = observed.ledger.sites();
  for (std::size_t index = 0; index < evidence.sites.size(); ++index) {
    Report::Site& site = evidence.report.sites[index];
    const auto stack = index < ledgers.size() ? observed.stacks.stack(ledgers[index].stack).frames
                                              : std::vector<CodeLocation>();
    // The holders in such a runtime are its own tables, which say nothing of the script.
    if (evidence.sites[index].is_placeholder)
      evidence.owners[evidence.sites[index].owner].growth.reset();
    if (is_lost_site(evidence, index) || !recogniser.is_heap(site, stack)) continue;
    site.runtime_heap = true;
    give_to_runtime(evidence, index);
  }
}

void add_bookkeeping_to_runtime_heap(Evidence& evidence) {
  const std::vector<Report::Site>& sites = evidence.report.sites;
  double heap = evidence.anonymous.points.empty() ? 0 : evidence.anonymous.points.back().floor;
  for (const Report::Site& site : sites)
    heap -= site.runtime_heap ? 0 : static_cast<double>(site.resident());
  for (std::size_t index = 0; index < sites.size(); ++index) {
    if (sites[index].runtimes_own && !is_lost_site(evidence, index) &&
        static_cast<double>(sites[index].resident()) <= heap / 20)
      give_to_runtime(evidence, index);
  }
}

void describe_runtime_heap(Report& report, std::optional<Growth> rise) {
  Report::Process& process = report.processes.front();
  const OpaqueRuntime* const runtime = opaque_runtime_of(process);
  if (runtime == nullptr || !process.memory) return;
  if (process.kind == ProcessKind::watched) {
    process.runtime_heap = describe_growth(*runtime, report, *process.memory, rise);
  } else if (process.memory->resident) {
    process.runtime_heap = size_of_heap(*runtime, *process.memory->resident);
  }
}

}  // namespace heapspy
