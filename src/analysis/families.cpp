#include "analysis/families.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/python_sites.h"
#include "analysis/runtime_heap.h"

namespace heapspy {
namespace {

using NativeFrames = std::vector<std::pair<ModuleId, std::uint64_t>>;

// The frames up to where the runtime called an extension or, if there is none, to generated code.
NativeFrames native_frames_of(const Observations& observed, const OpaqueRuntime& runtime,
                              StackId stack) {
  NativeFrames frames;
  const std::vector<CodeLocation> all = observed.stacks.stack(stack).frames;
  bool has_left_allocator = false;
  for (const CodeLocation location : all) {
    const bool is_runtimes = is_code_of(runtime, observed, location);
    // The runtime's own way from the script into one of its functions changes with the caller too.
    if (observed.module(location.module) == nullptr ||
        (is_runtimes && (has_left_allocator || frames.size() > longest_detour)))
      break;
    has_left_allocator |= !is_runtimes && location.module != all.front().module;
    frames.emplace_back(location.module, location.offset);
  }
  return frames;
}

void add_recompiled_callers(const Observations& observed, std::vector<Family>& families) {
  const OpaqueRuntime* const runtime = opaque_runtime_in(observed);
  if (runtime == nullptr || !runtime->generates_code()) return;
  std::map<NativeFrames, Family> by_frames;
  std::uint32_t index = 0;
  for (const Ledger::Site& site : observed.ledger.sites()) {
    // A caller that frees its blocks is not the same one.
    if (site.live.bytes > site.allocated.bytes / 2)
      by_frames[native_frames_of(observed, *runtime, site.stack)].members.push_back(index);
    ++index;
  }
  for (auto& [frames, family] : by_frames) families.push_back(std::move(family));
}

void add_python_holders(const Observations& observed, std::vector<Family>& families) {
  std::map<std::string_view, Family> by_holder;
  for (const auto& [index, holder] : observed.holdings.sites) {
    if (!holder.is_python || !observed.scan ||
        index >= std::min(observed.scan->sites.size(), observed.ledger.sites().size()))
      continue;
    const SiteFate& fate = observed.scan->sites[index];
    if (fate.spare_bytes + fate.uncollected_bytes > fate.checked_bytes / 2) continue;
    const bool is_table = holder.depth == 0 && observed.ledger.sites()[index].live.samples == 1;
    Family& family = by_holder[holder.path];
    family.is_one_container = true;
    (is_table ? family.tables : family.members).push_back(index);
  }
  for (auto& [path, family] : by_holder) families.push_back(std::move(family));
}

void add_piled_up_cycles(const Observations& observed, std::vector<Family>& families) {
  if (!observed.scan || collector_keeps_up(*observed.scan)) return;
  Family& family = families.emplace_back();
  family.is_one_container = true;
  const std::size_t count = std::min(observed.scan->sites.size(), observed.ledger.sites().size());
  for (std::uint32_t index = 0; index < count; ++index) {
    if (mostly_awaits_collector(observed.scan->sites[index])) family.members.push_back(index);
  }
}

}  // namespace

std::vector<Family> find_families(const Observations& observed) {
  std::vector<Family> families;
  add_recompiled_callers(observed, families);
  add_python_holders(observed, families);
  add_piled_up_cycles(observed, families);
  return families;
}

}  // namespace heapspy
