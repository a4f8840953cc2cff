#include "ledger/filling.h"

#include <algorithm>
#include <cmath>

namespace heapspy {
namespace {

using Point = Series::Point;

std::optional<Growth> find_noticeable_growth(const Series& series) {
  constexpr double noticeable = 128 << 10;
  const auto growth = find_growth(series, {});
  return growth && growth->bytes >= noticeable ? growth : std::nullopt;
}

// A site's first block may start with a copy of the one that it replaces, which is no growth.
void leave_out_first_step(Series& series) {
  const auto first = std::ranges::find_if(series.points, &Point::floor);
  const double step = series.points.end() - first > 1 ? first[1].floor : HUGE_VAL;
  for (Point& point : series.points) point.floor = std::max(0.0, point.floor - step);
}

Seconds last_rise_of(const Series& series) {
  return series.period *
         (std::ranges::max_element(series.points, {}, &Point::floor) - series.points.begin());
}

// What the earlier block had reached stays, since it has been copied or is kept.
void add_earlier_block(Series& site, const Series& earlier) {
  double reached = 0;
  for (std::size_t index = 0; index < std::min(site.points.size(), earlier.points.size()); ++index)
    site.points[index].floor += reached = std::max(reached, earlier.points[index].floor);
}

}  // namespace

FillingGrowth find_filling_growth(std::span<const Filling> fillings, const Ledger& ledger,
                                  Seconds now) {
  std::map<std::uint32_t, Series> sites;
  std::vector<std::pair<AddressRange, Series>> older;
  for (const Filling& filling : fillings) {
    const auto history = History::restored(filling.touched);
    const auto site = filling.stack ? ledger.site_of(*filling.stack) : std::nullopt;
    if (history && site) leave_out_first_step(sites[*site] = history->series(now));
    if (history && !filling.stack) older.emplace_back(filling.range, history->series(now));
  }

  FillingGrowth found;
  for (auto& [range, series] : older) {
    const auto distance = [&, end = last_rise_of(series)](const auto& site) {
      const Ledger::Site& facts = ledger.sites()[site.first];
      return facts.live.samples > 0 ? std::chrono::abs(facts.first_seen - end) : Seconds::max();
    };
    const auto heir = std::ranges::min_element(sites, {}, distance);
    if (heir != sites.end() && distance(*heir) <= std::max(Seconds(0.5), now / 16)) {
      add_earlier_block(heir->second, series);
    } else if (const auto growth = find_noticeable_growth(series)) {
      found.older.push_back({range, std::move(series), *growth});
    }
  }
  for (const auto& [site, series] : sites) {
    if (const auto growth = find_noticeable_growth(series)) found.by_site[site] = *growth;
  }
  return found;
}

}  // namespace heapspy
