#include "ledger/assessment.h"

#include <algorithm>
#include <map>

#include "ledger/class_counts.h"
#include "ledger/joint_trend.h"
#include "ledger/survivors.h"

namespace heapspy {
namespace {

void measure_ages(const Ledger& ledger, const Criteria& criteria, std::span<Assessment> sites) {
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    Assessment& site = sites[block.site];
    const Seconds age = std::max(criteria.now - block.birth, Seconds::zero());
    const double bytes = static_cast<double>(block.size) * block.weight;
    site.oldest_age = std::max(site.oldest_age, age);
    if (bytes > 0) site.mean_age += age * (bytes / std::max(site.site->live.bytes, bytes));
    if (age >= criteria.min_age) site.suspect_bytes += bytes;
  });
}

std::optional<Growth> suspect_growth(const Assessment& site, Series series,
                                     const Criteria& criteria) {
  const double too_recent = std::min(criteria.min_age / series.period, 1e6);
  series.points.resize(series.points.size() -
                       std::min(series.points.size(), static_cast<std::size_t>(too_recent)));
  const Tally& live = site.site->live;
  if (series.points.empty() || live.samples == 0 ||
      (criteria.min_age > Seconds::zero() && site.suspect_bytes < series.points.back().floor / 2)) {
    return std::nullopt;
  }
  return find_growth(series,
                     {.typical_bytes = live.bytes / static_cast<double>(live.samples),
                      .oldest_birth = criteria.now - site.oldest_age,
                      .allocated_per_second = site.site->allocated.bytes / criteria.now.count()});
}

// A list that grows all its life is no better for being freed at exit.
std::optional<Growth> growth_before_exit(const Ledger::Site& site, Series series,
                                         const Criteria& criteria) {
  constexpr Seconds shortest_life{1};
  const auto peak = std::ranges::max_element(series.points, {}, &Series::Point::floor);
  if (!criteria.has_exited || criteria.now < shortest_life + criteria.min_age ||
      peak == series.points.end() || site.live.bytes > peak->floor / 2 ||
      series.points.end() - peak > 2 + std::ssize(series.points) / 10) {
    return std::nullopt;
  }
  series.points.erase(peak + 1, series.points.end());
  return find_growth(series, {.typical_bytes = site.allocated.bytes /
                                               static_cast<double>(site.allocated.samples)});
}

void judge(Assessment& site, std::uint32_t index, const CollectorSurvivors& survivors,
           const Criteria& criteria) {
  const Reach reach = index < criteria.reach.size() ? criteria.reach[index] : Reach{};
  const Ledger::Site& facts = *site.site;
  site.live_bounds = confidence_bounds(facts.live, facts.allocated.interval());
  const double freed = facts.allocated.bytes - facts.live.bytes - facts.unknown_bytes;
  const bool mostly_freed = freed >= facts.allocated.bytes / 2;
  const Series series = facts.history.series(criteria.now);
  std::optional<Growth> growth = survivors.growth_of(index);
  if (!growth && !survivors.hides_garbage(facts)) {
    growth = growth_before_exit(facts, series, criteria);
    if (growth && reach.counted_bytes_per_second > 0)
      growth->bytes_per_second = reach.counted_bytes_per_second;
    if (!growth) growth = suspect_growth(site, series, criteria);
  }
  site.is_garbage = reach.garbage_bytes > reach.checked_bytes / 2;
  if (site.is_garbage) growth.reset();
  const bool is_lost = reach.lost_bytes > (criteria.is_finished ? 0 : reach.checked_bytes / 2);
  // The sizes of a few large blocks say less than their pages do.
  const auto filling = criteria.filling.find(index);
  site.is_filling = filling != criteria.filling.end() && !is_lost && site.suspect_bytes > 0 &&
                    (!growth || facts.live.samples < fewest_visible_blocks);
  if (site.is_filling) growth = filling->second;
  site.awaits_collection = facts.live.samples > 0 && !survivors.can_judge(facts);
  if (facts.live.samples > 0) site.growth_bytes_per_second = recent_slope(series);
  if (growth) site.growth_bytes_per_second = growth->bytes_per_second;
  if (growth) site.grown_bytes = growth->bytes;

  if (is_lost) {
    site.verdict = Verdict::lost;
    if (!growth)
      site.growth_bytes_per_second = reach.lost_bytes / std::max(criteria.now.count(), 1e-3);
  } else if (growth) {
    site.verdict = Verdict::growing;
  } else if (mostly_freed && (facts.live.samples == 0 || recent_floor(series) == 0)) {
    site.verdict = Verdict::transient;
  } else if (facts.live.samples > 0 && facts.unknown_bytes == 0) {
    site.ceiling = find_ceiling(series);
    if (!site.ceiling && has_levelled_off(series)) site.verdict = Verdict::steady;
  }
}

// The heap grows in steps, so a small rise need not show in the size of the process. Once a scan
// has picked out what is lost, there is less harm in doubting the rest. A collector loses nothing.
void doubt_by_process(const Criteria& criteria, bool has_census,
                      const CollectorSurvivors& survivors, std::span<Assessment> sites) {
  std::map<std::uint32_t, double> grown_by_line;
  for (std::uint32_t index = 0; index < sites.size(); ++index) {
    if (sites[index].verdict == Verdict::growing)
      grown_by_line[survivors.line_of(index)] += sites[index].grown_bytes;
  }
  for (std::uint32_t index = 0; index < sites.size(); ++index) {
    Assessment& site = sites[index];
    const Ledger::Site& facts = *site.site;
    if (site.verdict != Verdict::growing ||
        (!site.is_filling && (facts.is_mapping || (has_census && !facts.collector))))
      continue;
    const double grown =
        facts.collector ? grown_by_line[survivors.line_of(index)] : site.grown_bytes;
    // With steps of about 128 KiB, the quarter of 512 KiB that is demanded below is one whole step.
    const double noticeable = criteria.reach.empty() && !facts.collector ? 512 << 10 : 32 << 10;
    if (grown >= noticeable &&
        *criteria.process_growth < grown * survivors.growth_factor(facts) / 4)
      leave_undecided(site, 4 * site.grown_bytes, criteria.now);
  }
}

}  // namespace

std::vector<Assessment> assess(const Ledger& ledger, const Criteria& criteria) {
  std::vector<Assessment> sites;
  for (const Ledger::Site& site : ledger.sites()) sites.emplace_back().site = &site;
  measure_ages(ledger, criteria, sites);
  const CollectorSurvivors survivors(ledger,
                                     {criteria.now, criteria.min_age, criteria.first_of_line,
                                      criteria.process_growth.value_or(0)});
  for (std::uint32_t index = 0; index < sites.size(); ++index)
    judge(sites[index], index, survivors, criteria);
  for (const Family& family : criteria.families) judge_together(family, criteria.now, sites);
  const bool has_census = criteria.heap_before != nullptr && criteria.heap_after != nullptr;
  if (has_census) doubt_by_counts(ledger, criteria, sites);
  if (criteria.process_growth) doubt_by_process(criteria, has_census, survivors, sites);
  if (has_census && criteria.min_age == Seconds::zero()) correct_by_counts(ledger, criteria, sites);
  for (const Family& family : criteria.families) judge_as_container(family, criteria.now, sites);
  return sites;
}

double smallest_visible_leak(const Ledger& ledger, Seconds watched, double fixed_interval) {
  // With this many samples, a steady leak passes the tests of the trend nine times in ten.
  constexpr double samples_needed = 32;
  double interval = fixed_interval;
  for (const Ledger::Site& site : ledger.sites()) {
    interval = std::max(interval, site.allocated.interval());
  }
  return watched > Seconds::zero() ? samples_needed * interval / watched.count() : 0;
}

}  // namespace heapspy
