#include "analysis/large_blocks.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/trend.h"

namespace heapspy {
namespace {

// A site's first block may start with a copy of the one that it replaces, which is no growth.
Series without_first_step(Series series) {
  const auto first = std::ranges::find_if(series.points, &Series::Point::floor);
  const double step = series.points.end() - first > 1 ? first[1].floor : HUGE_VAL;
  for (Series::Point& point : series.points) point.floor = std::max(0.0, point.floor - step);
  return series;
}

Seconds last_rise_of(const Series& series) {
  return series.period * (std::ranges::max_element(series.points, {}, &Series::Point::floor) -
                          series.points.begin());
}

// What the earlier block had reached stays, since it has been copied or is kept.
void add_earlier_block(Series& site, const Series& earlier) {
  double reached = 0;
  for (std::size_t index = 0; index < std::min(site.points.size(), earlier.points.size()); ++index)
    site.points[index].floor += reached = std::max(reached, earlier.points[index].floor);
}

// False if it is the allocator's own reserve that is being used up.
bool add_what_scan_found(const Observations& observed, OlderRange& older) {
  if (!observed.scan) return true;
  const auto& places = observed.scan->occupants;
  const auto found = std::ranges::find(places, older.range.start, &Occupant::address);
  if (found == places.end()) return true;
  const std::size_t index = found - places.begin();
  if (index < observed.holdings.places.size()) older.holder = observed.holdings.places[index];
  older.is_block = found->block_size > 0;
  return !found->is_free;
}

}  // namespace

// An older range that stops filling just as a site starts is that site's earlier block, as when a
// vector doubles or a pool takes its next chunk.
std::vector<OlderRange> add_touched_pages(const Observations& observed, Evidence& evidence) {
  const Seconds now = observed.watched;
  std::vector<Evidence::Site*> sites;
  std::vector<OlderRange> ranges;
  for (const Filling& filling : observed.fillings) {
    const auto history = History::restored(filling.touched);
    const auto site = filling.stack ? observed.ledger.site_of(*filling.stack) : std::nullopt;
    if (history && site)
      sites.emplace_back(&evidence.sites[*site])->touched =
          without_first_step(history->series(now));
    if (history && !filling.stack) ranges.push_back({filling.range, history->series(now)});
  }
  std::vector<OlderRange> filling;
  for (OlderRange& older : ranges) {
    const auto distance = [end = last_rise_of(older.touched)](const Evidence::Site* site) {
      return site->live.samples > 0 ? std::chrono::abs(site->first_seen - end) : Seconds::max();
    };
    const auto successor = std::ranges::min_element(sites, {}, distance);
    if (successor != sites.end() && distance(*successor) <= std::max(Seconds(0.5), now / 16)) {
      add_earlier_block((*successor)->touched, older.touched);
    } else if (find_page_growth(older.touched) && add_what_scan_found(observed, older)) {
      filling.push_back(std::move(older));
    }
  }
  return filling;
}

}  // namespace heapspy
