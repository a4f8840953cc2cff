#include "analysis/measurement.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/counts.h"
#include "analysis/python_sites.h"
#include "analysis/survivors.h"

namespace heapspy {
namespace {

using Curve = Measurement::Curve;
using Count = Measurement::Count;

double last_of(const Series& series) {
  return series.points.empty() ? 0 : series.points.back().floor;
}

// Pages are measured only in sampled blocks, so those have to be most of the site's.
bool goes_by_pages(const Evidence::Site& site) {
  return confidence_bounds(site.live, site.allocated.interval()).high <= 4 * site.live.bytes &&
         site.live.samples < fewest_visible_blocks && site.suspect_bytes > 0 &&
         last_of(site.touched) > 0;
}

class Measurer {
 public:
  Measurer(const Evidence& evidence, std::span<const Suspect* const> suspects)
      : evidence_(evidence), suspects_(suspects) {
    result_.kind = evidence.owners[suspects.front()->owner].kind;
    const bool has_entries = std::ranges::any_of(
        suspects, [](const Suspect* each) { return each->live.samples > 0 && !each->is_table; });
    for (const Suspect* const suspect : suspects) {
      sites_.insert(sites_.end(), suspect->sites.begin(), suspect->sites.end());
      if (suspect->is_table && has_entries)
        tables_.insert(suspect->sites.begin(), suspect->sites.end());
    }
    for (const std::uint32_t index : sites_) add(index);
  }

  Measurement measure(const OtherGrowth& other) && {
    find_rise();
    if (result_.curve == Curve::floors) add_count(other.owner_bytes);
    // A healthy Python has some garbage and some recycled objects between two collections.
    if ((result_.kind == OwnerKind::garbage || are_few_and_recycled()) &&
        std::max(result_.counted_bytes, live_.bytes) * usable_per_byte_ < most_cached_by_python)
      result_.kind = OwnerKind::interpreter;
    if (result_.count == Count::none || result_.kind == OwnerKind::garbage) doubt_by_process();
    if (other.has_rising_line && !result_.rise && result_.count == Count::exact &&
        !result_.is_replacing)
      take(Curve::floors, growth_by_count());
    if (result_.count >= Count::classes && other.explained_bytes)
      consult_process(*other.explained_bytes);
    if (result_.count >= Count::classes && result_.rise && !result_.ceiling)
      result_.ceiling = slowdown_of_process();
    result_.usable_per_byte = usable_per_byte_;
    const double freed = allocated_.bytes - live_.bytes - unknown_bytes_;
    result_.is_freed_again = allocated_.samples > 0 && freed >= allocated_.bytes / 2 &&
                             (live_.samples == 0 || recent_floor(kept_) == 0);
    if (live_.samples > 0 && unknown_bytes_ == 0) {
      result_.has_levelled_off = has_levelled_off(kept_);
      if (!result_.rise) result_.ceiling = find_ceiling(kept_);
    }
    if (live_.samples > 0) result_.recent_slope = recent_slope(kept_);
    share_among_sites();
    return std::move(result_);
  }

 private:
  void add(std::uint32_t index) {
    const Evidence::Site& site = evidence_.sites[index];
    if (goes_by_pages(site)) add_series(touched_, site.touched);
    if (tables_.contains(index)) {
      copied_table_bytes_ += std::max(0.0, site.live.bytes - last_of(site.touched));
      return;
    }
    if (!goes_by_pages(site)) small_bytes_ += site.suspect_bytes;
    add_series(kept_, site.kept);
    live_ += site.live;
    allocated_ += site.allocated;
    suspect_bytes_ += site.suspect_bytes;
    unknown_bytes_ += site.unknown_bytes;
    rate_before_exit_ += site.rate_before_exit;
    oldest_birth_ = std::min(oldest_birth_, site.oldest_birth);
    result_.sampled_bytes += result_.kind == OwnerKind::lost ? site.lost_bytes : site.live.bytes;
    are_mappings_ &= evidence_.report.sites[index].resident_bytes.has_value();
    if (!site.survivors) return;
    const Evidence::Survivors& survivors = *site.survivors;
    collections_ = std::max(collections_.value_or(0), survivors.collections);
    hides_garbage_ |= survivors.hides_garbage;
    result_.awaits_collection |=
        site.live.samples > 0 && survivors.hides_garbage &&
        (survivors.horizon < evidence_.now / 4 || !survivors.are_collections_enough);
  }

  // An object that goes back to a free list is not seen to be freed. So all that is known of such
  // blocks is that some were in use at the scan, as a few always are.
  bool are_few_and_recycled() const {
    return result_.kind != OwnerKind::lost && live_.samples > 0 && live_.blocks < many_blocks &&
           std::ranges::all_of(
               sites_,
               [this](std::uint32_t index) {
                 return evidence_.sites[index].live.samples == 0 ||
                        evidence_.report.sites[index].recycled.value_or(false);
               });
  }

  bool take(Curve curve, std::optional<Growth> rise) {
    if (rise) std::tie(result_.curve, result_.rise) = std::pair(curve, rise);
    return rise.has_value();
  }

  Growth growth_by_count() const {
    return {result_.counted_bytes / evidence_.now.count(), result_.counted_bytes};
  }

  void find_rise() {
    const bool has_survivors =
        collections_ && take(Curve::survivors, find_survivor_growth(evidence_, sites_));
    if (!has_survivors && !hides_garbage_ && !take(Curve::before_exit, rise_before_exit()))
      take(Curve::floors, rise_of_floors());
    // The sizes of a few large blocks say less than their pages do. And where those are a table
    // that fills evenly, so do its entries, even if they are copied now and then.
    const auto pages = result_.kind != OwnerKind::lost ? find_page_growth(touched_) : std::nullopt;
    const double small_rate = small_bytes_ / evidence_.now.count();
    if (pages && pages->bytes >= small_bytes_) {
      take(Curve::pages, Growth{pages->bytes_per_second + small_rate, pages->bytes + small_bytes_});
    } else if (pages && !result_.rise) {
      take(Curve::floors, Growth{small_rate, small_bytes_});
    }
    if (result_.rise && result_.curve == Curve::floors) result_.ceiling = find_slowdown(kept_);
    // A leak that began late has grown for only a part of the watch.
    const bool is_late =
        result_.rise && result_.rise->bytes_per_second > 0 &&
        last_of(kept_) / result_.rise->bytes_per_second < evidence_.now.count() * 0.6;
    result_.span =
        std::max(Seconds(1e-3), is_late ? Seconds(last_of(kept_) / result_.rise->bytes_per_second)
                                        : evidence_.now);
  }

  std::optional<Growth> rise_of_floors() const {
    Series series = kept_;
    const double too_recent = std::min(evidence_.min_age / series.period, 1e6);
    if (series.points.empty() || live_.samples == 0) return std::nullopt;
    series.points.resize(series.points.size() -
                         std::min(series.points.size(), static_cast<std::size_t>(too_recent)));
    if (evidence_.min_age > Seconds::zero() && suspect_bytes_ <= last_of(series) / 2)
      return std::nullopt;
    return find_growth(series, {.typical_bytes = live_.bytes / static_cast<double>(live_.samples),
                                .oldest_birth = oldest_birth_,
                                .allocated_per_second = allocated_.bytes / evidence_.now.count()});
  }

  // A list that grows all its life is no better for being freed at exit. But an interpreter that
  // takes all of a short life to start up does the same with its modules.
  std::optional<Growth> rise_before_exit() const {
    if (evidence_.report.processes.front().end != WatchEnd::exited) return std::nullopt;
    Series series = kept_;
    const auto peak = std::ranges::max_element(series.points, {}, &Series::Point::floor);
    if (evidence_.now < Seconds(1) + evidence_.min_age || peak == series.points.end() ||
        live_.bytes > peak->floor / 2 || peak->floor < evidence_.interpreter_bytes ||
        series.points.end() - peak > 2 + std::ssize(series.points) / 10)
      return std::nullopt;
    series.points.erase(peak + 1, series.points.end());
    auto rise = find_growth(
        series, {.typical_bytes = allocated_.bytes / static_cast<double>(allocated_.samples)});
    if (rise && rate_before_exit_ > 0) rise->bytes_per_second = rate_before_exit_;
    return rise;
  }

  void add_count(std::optional<double> owner_bytes) {
    double usable = 0;
    for (const Suspect* const suspect : suspects_) {
      if (tables_.contains(suspect->sites.front())) continue;
      usable +=
          (live_.bytes > 0 ? suspect->live : suspect->allocated).bytes * suspect->usable_per_byte;
      result_.counted_bytes += suspect->counted_bytes.value_or(suspect->live.bytes);
      result_.replaceable_bytes += suspect->replaceable_bytes / suspect->usable_per_byte;
      if (suspect->counted_bytes)
        result_.count =
            std::max(result_.count, suspect->is_measured ? Count::exact : Count::classes);
    }
    if (usable > 0) usable_per_byte_ = usable / (live_.bytes > 0 ? live_ : allocated_).bytes;
    const auto [low, high] = confidence_bounds(live_, allocated_.interval());
    if (owner_bytes) add_owners_count(*owner_bytes);
    if (evidence_.min_age > Seconds::zero())
      result_.counted_bytes = std::min(result_.counted_bytes, suspect_bytes_);
    // Real growth shows in full and replacement not at all, so half is the line between them.
    const double expected = std::min(result_.count == Count::exact ? low : live_.bytes,
                                     result_.rise ? result_.rise->bytes : HUGE_VAL);
    result_.is_replacing = result_.count != Count::none && result_.counted_bytes < expected / 2;
    // A curve is judged by its quarters. Unless the whole is known to an eighth, chance alone can
    // halve one of those.
    do_samples_tell_ = live_.samples >= fewest_visible_blocks && high - low < live_.bytes / 4 &&
                       result_.counted_bytes >= low * 0.8 && result_.counted_bytes <= high * 1.25;
  }

  // Blocks can pass from one holder to another between two scans, if only because a guess has
  // changed. So a holder's growth counts only if the heap has grown as much, in the sizes of its
  // samples or beyond what other owners explain. A guessed holder has grown by at least what its
  // size classes show. A table that doubles once is no growth.
  void add_owners_count(double usable_bytes) {
    const std::uint32_t owner = suspects_.front()->owner;
    const HolderGrowth& growth = evidence_.owners[owner].growth.value();
    const bool is_whole = growth.is_certain && result_.count != Count::exact;
    const double by_classes =
        std::min(result_.counted_bytes, is_whole ? usable_bytes / usable_per_byte_ : HUGE_VAL);
    usable_bytes -= copied_table_bytes_;
    const double bytes = std::max({usable_bytes / usable_per_byte_, by_classes, 0.0});
    // Where entries of many sizes are replaced, their sum wanders by the root of their number.
    const double replaced = std::max(0.0, live_.bytes - bytes);
    const double wander = 4 * std::sqrt(replaced * live_.bytes / std::max(live_.blocks, 1.0));
    result_.is_count_level =
        bytes <= std::min(replaced, std::max(wander, live_.bytes / 10)) && unknown_bytes_ == 0;
    const auto is_its_size = [&](std::size_t size) {
      return size == size_class_of(std::min<std::uint64_t>(growth.block_size, 1ULL << 62)) ||
             std::ranges::any_of(sites_, [&](std::uint32_t index) {
               const Evidence::Site& site = evidence_.sites[index];
               return site.first_class <= size && size <= site.last_class;
             });
    };
    if (!result_.is_count_level && usable_bytes > 1.2 * growth_of_heap(evidence_, is_its_size) &&
        usable_bytes > 1.2 * growth_left_for(evidence_, owner))
      return;
    result_.count = Count::exact;
    result_.counted_bytes = bytes;
  }

  // A collector keeps its heap at twice what is live. And until it has run a few times, garbage
  // alone may take the process to a new height.
  void doubt_by_process() {
    if (!result_.rise || !evidence_.process_growth || result_.kind == OwnerKind::lost ||
        (are_mappings_ && result_.curve != Curve::pages))
      return;
    const double factor = !collections_ ? 1 : collections_ < few_collections ? 4 : 2;
    const double resolution = collections_
                                  ? std::min<double>(evidence_.process_resolution, 32 << 10)
                                  : evidence_.process_resolution;
    if (result_.rise->bytes < resolution ||
        *evidence_.process_growth >= result_.rise->bytes * factor / 4)
      return;
    result_.count = Count::process;
    result_.is_replacing = true;
    result_.replaceable_bytes = 4 * result_.rise->bytes;
  }

  // Two counts cannot show that a rise is even, but the size of the process can, if this is most
  // of the growth that other owners leave unexplained.
  void consult_process(double explained) {
    if (do_samples_tell_ || result_.is_count_level || result_.kind == OwnerKind::lost ||
        (result_.rise && !result_.ceiling && !result_.is_replacing))
      return;
    const double bytes = result_.counted_bytes * usable_per_byte_;
    const auto rise = find_growth(evidence_.anonymous, {});
    if (!rise || !evidence_.process_growth || bytes < evidence_.interpreter_bytes ||
        result_.counted_bytes < live_.bytes / 10)
      return;
    // At the pace of the second half, so that one early jump does not pass for growth.
    const auto& points = evidence_.anonymous.points;
    const double even =
        std::min(rise->bytes, 2 * (points.back().floor - points[points.size() / 2].floor));
    // Where the heap's blocks are not what makes it rise, it says nothing of them. And the other
    // owners' growth is an estimate, so a small remainder is only its error.
    const double heap = growth_of_heap(evidence_, [](std::size_t /*size*/) { return true; });
    const double unexplained = std::min(even, heap) - explained;
    if (even <= 0 || heap < even / 2 || unexplained < even / 4 || bytes < unexplained / 2 ||
        bytes > 2 * (even - explained))
      return;
    take(Curve::process, growth_by_count());
    result_.span = evidence_.now;
    result_.is_replacing = false;
    result_.ceiling = find_slowdown(evidence_.anonymous);
  }

  // The size of the process has no sampling noise, so it shows a fall in pace that samples cannot.
  // Where all else is under a tenth of its rise, that is too little to make up a fall of a fifth.
  std::optional<double> slowdown_of_process() const {
    const double share = result_.counted_bytes * usable_per_byte_ / last_of(evidence_.anonymous);
    return share > 0.9 && share < 1.1 ? find_slowdown(evidence_.anonymous) : std::nullopt;
  }

  double weight_of(std::uint32_t index) const {
    const Evidence::Site& site = evidence_.sites[index];
    if (result_.curve == Curve::pages && goes_by_pages(site)) return last_of(site.touched);
    if (result_.curve == Curve::survivors)
      return site.survivors ? last_of(site.survivors->by_birth) : 0;
    if (tables_.contains(index)) return 0;
    if (result_.curve == Curve::before_exit && !site.kept.points.empty())
      return std::ranges::max(site.kept.points, {}, &Series::Point::floor).floor;
    if (result_.kind == OwnerKind::lost && result_.sampled_bytes > 0) return site.lost_bytes;
    if (live_.bytes > 0 || !(result_.rise || result_.kind == OwnerKind::lost))
      return site.live.bytes;
    return allocated_.bytes > 0 ? site.allocated.bytes : 1;
  }

  void share_among_sites() {
    double all = 0;
    for (const std::uint32_t index : sites_)
      all += result_.shares.emplace_back(index, weight_of(index)).second;
    for (auto& [index, share] : result_.shares) share = all > 0 ? share / all : 0;
  }

  const Evidence& evidence_;
  std::span<const Suspect* const> suspects_;
  Measurement result_;
  std::vector<std::uint32_t> sites_;
  std::set<std::uint32_t> tables_;  // Those of them that are left out of the sums.

  // The sums of the sites.
  Series kept_;
  Series touched_;
  Tally live_;
  Tally allocated_;
  double copied_table_bytes_ = 0;  // Of the tables, less the pages that have been filled since.
  double suspect_bytes_ = 0;
  double small_bytes_ = 0;  // Those of them that do not go by pages.
  double unknown_bytes_ = 0;
  double rate_before_exit_ = 0;
  double usable_per_byte_ = 1;
  Seconds oldest_birth_ = evidence_.now;
  std::optional<std::uint64_t> collections_;
  bool hides_garbage_ = false;
  bool are_mappings_ = true;
  bool do_samples_tell_ = false;  // There are enough, and they agree with the count.
};

}  // namespace

Measurement measure(const Evidence& evidence, std::span<const Suspect* const> suspects,
                    const OtherGrowth& other) {
  return Measurer(evidence, suspects).measure(other);
}

}  // namespace heapspy
