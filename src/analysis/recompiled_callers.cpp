#include "analysis/recompiled_callers.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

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

void judge_together(std::span<Assessment* const> sites, Seconds now) {
  Series sum = sites.front()->site->history.series(now);
  std::ranges::fill(sum.points, Series::Point{});
  Tally live;
  Survivors survivors{.oldest_birth = now};
  for (const Assessment* const each : sites) {
    const Series series = each->site->history.series(now);
    if (series.period != sum.period || each->may_replace_older_blocks) return;
    for (std::size_t index = 0; index < std::min(sum.points.size(), series.points.size());
         ++index) {
      sum.points[index].floor += series.points[index].floor;
      sum.points[index].variance += series.points[index].variance;
    }
    live.bytes += each->site->live.bytes;
    live.samples += each->site->live.samples;
    survivors.oldest_birth = std::min(survivors.oldest_birth, now - each->oldest_age);
    survivors.allocated_per_second += each->site->allocated.bytes / now.count();
  }
  survivors.typical_bytes = live.bytes / static_cast<double>(live.samples);
  const std::optional<Growth> growth = find_growth(sum, survivors);
  if (!growth) return;
  for (Assessment* const each : sites) {
    each->growth_bytes_per_second = growth->bytes_per_second * each->site->live.bytes / live.bytes;
    if (each->verdict != Verdict::lost) each->verdict = Verdict::growing;
    each->ceiling.reset();
  }
}

}  // namespace

void judge_recompiled_callers(const Observations& observed, std::span<Assessment> sites) {
  const OpaqueRuntime* const runtime = opaque_runtime_in(observed);
  if (runtime == nullptr || !runtime->generates_code() || observed.watched <= Seconds::zero())
    return;
  // A caller that frees its blocks, or keeps what another loses, is not the same one.
  std::map<std::pair<bool, NativeFrames>, std::vector<Assessment*>> families;
  for (Assessment& each : sites) {
    const Ledger::Site& site = *each.site;
    const bool is_lost = each.verdict == Verdict::lost;
    const bool keeps_blocks = is_leak(each.verdict) || site.live.bytes > site.allocated.bytes / 2;
    if (keeps_blocks && site.live.bytes > 0 && site.live.samples > 0 && !site.is_mapping &&
        !each.is_filling && !each.counted_bytes && each.suspect_bytes > 0)
      families[{is_lost, native_frames_of(observed, *runtime, site.stack)}].push_back(&each);
  }
  for (const auto& [key, family] : families) {
    if (family.size() > 1) judge_together(family, observed.watched);
  }
}

}  // namespace heapspy
