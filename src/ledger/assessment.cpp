#include "ledger/assessment.h"

#include <algorithm>

namespace heapspy {
namespace {

// The heap grows in steps, so a smaller rise need not show in the size of the process.
constexpr double smallest_noticeable_growth = 512 << 10;

void measure_ages(const Ledger& ledger, const Criteria& criteria, std::vector<Assessment>& sites) {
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
  if (series.points.empty() ||
      (criteria.min_age > Seconds::zero() && site.suspect_bytes < series.points.back().floor / 2)) {
    return std::nullopt;
  }
  return find_growth(series, {.typical_bytes = live.bytes / static_cast<double>(live.samples),
                              .oldest_birth = criteria.now - site.oldest_age});
}

void judge(Assessment& site, const Criteria& criteria) {
  const Ledger::Site& facts = *site.site;
  site.live_bounds = confidence_bounds(facts.live, facts.allocated.interval());
  const double freed = facts.allocated.bytes - facts.live.bytes - facts.unknown_bytes;
  const bool mostly_freed = freed >= facts.allocated.bytes / 2;
  if (facts.live.samples == 0) {
    site.verdict = mostly_freed ? Verdict::transient : Verdict::undecided;
    return;
  }

  const Series series = facts.history.series(criteria.now);
  site.growth_bytes_per_second = recent_slope(series);
  if (const auto growth = suspect_growth(site, series, criteria)) {
    site.growth_bytes_per_second = growth->bytes_per_second;
    site.may_replace_older_blocks =
        !facts.is_mapping && growth->bytes >= smallest_noticeable_growth &&
        criteria.process_growth && *criteria.process_growth < growth->bytes / 4;
    site.verdict = site.may_replace_older_blocks ? Verdict::undecided : Verdict::growing;
  } else if (mostly_freed && recent_floor(series) == 0) {
    site.verdict = Verdict::transient;
  } else if (has_levelled_off(series)) {
    site.verdict = Verdict::steady;
  }
}

}  // namespace

std::vector<Assessment> assess(const Ledger& ledger, const Criteria& criteria) {
  std::vector<Assessment> sites;
  for (const Ledger::Site& site : ledger.sites()) sites.emplace_back().site = &site;
  measure_ages(ledger, criteria, sites);
  for (Assessment& site : sites) judge(site, criteria);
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
