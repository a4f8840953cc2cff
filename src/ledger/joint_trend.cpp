#include "ledger/joint_trend.h"

#include <algorithm>
#include <vector>

#include "ledger/class_counts.h"

namespace heapspy {
namespace {

bool holds_suspects(const Assessment& each) {
  return each.site->live.bytes > 0 && each.site->live.samples > 0 && each.suspect_bytes > 0 &&
         !each.site->is_mapping && !each.is_filling && !each.awaits_collection && !each.is_garbage;
}

void judge_sum(std::span<Assessment* const> sites, Seconds now) {
  Series sum = sites.front()->site->history.series(now);
  std::ranges::fill(sum.points, Series::Point{});
  Tally live;
  Survivors survivors{.oldest_birth = now};
  for (const Assessment* const each : sites) {
    const Series series = each->site->history.series(now);
    if (series.period != sum.period) return;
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
    const double share = each->site->live.bytes / live.bytes;
    each->growth_bytes_per_second = growth->bytes_per_second * share;
    each->grown_bytes = growth->bytes * share;
    if (each->verdict != Verdict::lost) each->verdict = Verdict::growing;
    each->ceiling.reset();
  }
}

}  // namespace

void judge_together(const Family& family, Seconds now, std::span<Assessment> sites) {
  for (const bool is_lost : {false, true}) {
    std::vector<Assessment*> alike;
    for (const std::uint32_t index : family.members) {
      if (holds_suspects(sites[index]) && (sites[index].verdict == Verdict::lost) == is_lost)
        alike.push_back(&sites[index]);
    }
    if (alike.size() > 1 && now > Seconds::zero()) judge_sum(alike, now);
  }
}

void judge_as_container(const Family& family, Seconds now, std::span<Assessment> sites) {
  if (!family.is_one_container) return;
  double growing = 0;
  double replacing = 0;
  for (const std::uint32_t index : family.members) {
    const Assessment& part = sites[index];
    growing += part.verdict == Verdict::growing ? part.site->live.bytes : 0;
    replacing += part.may_replace_older_blocks ? part.site->live.bytes : 0;
  }
  // Garbage can blur the count of one size, so the greater part decides.
  if (growing <= replacing) {
    for (const std::uint32_t index : family.members) {
      if (sites[index].verdict == Verdict::growing) leave_undecided(sites[index], 0, now);
    }
    return;
  }
  const auto call_growing = [](Assessment& site, double rate) {
    site.verdict = Verdict::growing;
    site.growth_bytes_per_second = rate;
    site.may_replace_older_blocks = false;
    site.ceiling.reset();
  };
  for (const std::uint32_t index : family.members) {
    Assessment& part = sites[index];
    if (part.verdict == Verdict::undecided && holds_suspects(part) && part.oldest_age > now / 4)
      call_growing(part, part.site->live.bytes / now.count());
  }
  // It may have taken the place of one from before the watch, so its own rise says nothing.
  for (const std::uint32_t index : family.tables) {
    if (!is_leak(sites[index].verdict) && !sites[index].is_garbage) call_growing(sites[index], 0);
  }
}

}  // namespace heapspy
