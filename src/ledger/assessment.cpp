#include "ledger/assessment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "ledger/survivors.h"

namespace heapspy {
namespace {

struct Evidence {
  std::optional<Growth> growth;
  std::size_t smallest_class = ~std::size_t{0};
  std::size_t largest_class = 0;
  double usable_bytes = 0;
};

void measure_blocks(const Ledger& ledger, const Criteria& criteria, std::vector<Assessment>& sites,
                    std::vector<Evidence>& evidence) {
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    Assessment& site = sites[block.site];
    const Seconds age = std::max(criteria.now - block.birth, Seconds::zero());
    const double bytes = static_cast<double>(block.size) * block.weight;
    site.oldest_age = std::max(site.oldest_age, age);
    if (bytes > 0) site.mean_age += age * (bytes / std::max(site.site->live.bytes, bytes));
    if (age >= criteria.min_age) site.suspect_bytes += bytes;

    Evidence& sizes = evidence[block.site];
    const std::uint64_t size = std::min<std::uint64_t>(block.size, 1ULL << 62);
    sizes.smallest_class = std::min(sizes.smallest_class, size_class_of(size));
    sizes.largest_class = std::max(sizes.largest_class, size_class_of(size));
    sizes.usable_bytes += static_cast<double>(nominal_size(size)) * block.weight;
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
  return find_growth(series, {.typical_bytes = live.bytes / static_cast<double>(live.samples),
                              .oldest_birth = criteria.now - site.oldest_age});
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

std::optional<Growth> judge(Assessment& site, std::uint32_t index,
                            const CollectorSurvivors& survivors, const Criteria& criteria) {
  const Reach reach = index < criteria.reach.size() ? criteria.reach[index] : Reach{};
  const Ledger::Site& facts = *site.site;
  site.live_bounds = confidence_bounds(facts.live, facts.allocated.interval());
  const double freed = facts.allocated.bytes - facts.live.bytes - facts.unknown_bytes;
  const bool mostly_freed = freed >= facts.allocated.bytes / 2;
  const Series series = facts.history.series(criteria.now);
  std::optional<Growth> growth = survivors.growth_of(index);
  if (!growth && !survivors.hides_garbage(facts)) {
    growth = growth_before_exit(facts, series, criteria);
    if (!growth) growth = suspect_growth(site, series, criteria);
  }
  site.awaits_collection = facts.live.samples > 0 && !survivors.can_judge(facts);
  if (facts.live.samples > 0) site.growth_bytes_per_second = recent_slope(series);
  if (growth) site.growth_bytes_per_second = growth->bytes_per_second;

  if (reach.lost_bytes > reach.checked_bytes / 2) {
    site.verdict = Verdict::lost;
    if (!growth)
      site.growth_bytes_per_second = reach.lost_bytes / std::max(criteria.now.count(), 1e-3);
  } else if (growth) {
    site.verdict = Verdict::growing;
  } else if (mostly_freed && (facts.live.samples == 0 || recent_floor(series) == 0)) {
    site.verdict = Verdict::transient;
  } else if (facts.live.samples > 0 && has_levelled_off(series)) {
    site.verdict = Verdict::steady;
  }
  return growth;
}

void leave_undecided(Assessment& site, double older_bytes, const Criteria& criteria) {
  site.verdict = Verdict::undecided;
  site.may_replace_older_blocks = true;
  // A cache replaces every older block in older_bytes / rate. Half as long again leaves the last
  // third of the watch flat, which is what has_levelled_off looks for.
  if (site.growth_bytes_per_second > 0) {
    site.time_to_decide =
        std::max(2 * criteria.now, Seconds(1.5 * older_bytes / site.growth_bytes_per_second));
  }
}

// How much each size class has grown by, less what sites have been found to account for.
class ClassGrowth {
 public:
  ClassGrowth(const HeapCensus& before, const HeapCensus& after) : before_(before) {
    for (std::size_t index = 0; index < change_.size(); ++index) {
      change_.at(index) = static_cast<double>(after.in_use_by_class.at(index)) -
                          static_cast<double>(before.in_use_by_class.at(index));
    }
  }

  double older_bytes(const Evidence& site) const { return sum(before_.in_use_by_class, site); }
  double unclaimed(const Evidence& site) const { return sum(change_, site); }

  void claim(const Evidence& site, double bytes) {
    for (double& change : classes_of(std::span(change_), site)) {
      const double taken = std::clamp(change, 0.0, bytes);
      change -= taken;
      bytes -= taken;
    }
  }

 private:
  // Allocators round a large block up to pages, which can take it into the next class.
  template <typename Number, std::size_t Size>
  static std::span<Number> classes_of(std::span<Number, Size> all, const Evidence& site) {
    const std::size_t last =
        site.largest_class + (site.largest_class >= size_class_of(128 << 10) ? 1 : 0);
    return all.subspan(site.smallest_class, last + 1 - site.smallest_class);
  }
  template <typename Array>
  static double sum(const Array& array, const Evidence& site) {
    const auto classes = classes_of(std::span(array), site);
    return std::accumulate(classes.begin(), classes.end(), 0.0, [](double total, auto bytes) {
      return total + static_cast<double>(bytes);
    });
  }

  const HeapCensus& before_;
  std::array<double, std::tuple_size_v<decltype(HeapCensus::in_use_by_class)>> change_{};
};

// A collector's heap is either not walked, or holds more garbage at one moment than at another.
bool is_in_census(const Ledger::Site& facts, const Evidence& site) {
  return !facts.is_mapping && !facts.collector && facts.live.bytes > 0 && site.usable_bytes > 0;
}

// Lost sites take their share of each size class's growth first, and then the growing ones whose
// own growth fits it best. One for which too little is left may be replacing older blocks.
void compare_with_census(std::vector<Assessment>& sites, const std::vector<Evidence>& evidence,
                         const Criteria& criteria) {
  ClassGrowth classes(*criteria.heap_before, *criteria.heap_after);
  std::multimap<double, std::pair<std::size_t, double>> by_fit;
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const Ledger::Site& facts = *sites[index].site;
    const Evidence& site = evidence[index];
    if (!is_in_census(facts, site)) continue;
    if (sites[index].verdict == Verdict::lost) classes.claim(site, site.usable_bytes);
  }
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const Ledger::Site& facts = *sites[index].site;
    const Evidence& site = evidence[index];
    if (!is_in_census(facts, site) || sites[index].verdict != Verdict::growing) continue;
    const double grown =
        site.usable_bytes * std::clamp(site.growth->bytes / facts.live.bytes, 1e-6, 1.0);
    by_fit.insert(
        {std::abs(std::log(std::max(classes.unclaimed(site), 1.0) / grown)), {index, grown}});
  }
  for (const auto& [fit, candidate] : by_fit) {
    const auto [index, grown] = candidate;
    const Evidence& site = evidence[index];
    // Real growth shows in full and replacement not at all, so half is the line between them.
    if (classes.unclaimed(site) >= grown / 2 || classes.older_bytes(site) < grown / 2) {
      classes.claim(site, grown);
    } else {
      leave_undecided(sites[index], classes.older_bytes(site), criteria);
    }
  }
}

// The heap grows in steps, so a small rise need not show in the size of the process. Once a scan
// has picked out what is lost, there is less harm in doubting the rest.
void compare_with_process(std::vector<Assessment>& sites, const std::vector<Evidence>& evidence,
                          const Criteria& criteria, bool has_census) {
  // With steps of about 128 KiB, the quarter of 512 KiB that is demanded below is one whole step.
  const double noticeable = criteria.reach.empty() ? 512 << 10 : 32 << 10;
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const Ledger::Site& facts = *sites[index].site;
    if (sites[index].verdict != Verdict::growing || facts.is_mapping ||
        (has_census && !facts.collector))
      continue;
    const double grown = evidence[index].growth->bytes;
    // A collector keeps its heap at a multiple of what is live, so growth shows all the more.
    if (grown >= noticeable && *criteria.process_growth < grown / (facts.collector ? 2 : 4))
      leave_undecided(sites[index], 4 * grown, criteria);
  }
}

}  // namespace

std::vector<Assessment> assess(const Ledger& ledger, const Criteria& criteria) {
  std::vector<Assessment> sites;
  for (const Ledger::Site& site : ledger.sites()) sites.emplace_back().site = &site;
  std::vector<Evidence> evidence(sites.size());
  measure_blocks(ledger, criteria, sites, evidence);
  const CollectorSurvivors survivors(ledger, criteria.now, criteria.min_age);
  for (std::uint32_t index = 0; index < sites.size(); ++index)
    evidence[index].growth = judge(sites[index], index, survivors, criteria);
  const bool has_census = criteria.heap_before != nullptr && criteria.heap_after != nullptr;
  if (has_census) compare_with_census(sites, evidence, criteria);
  if (criteria.process_growth) compare_with_process(sites, evidence, criteria, has_census);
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
