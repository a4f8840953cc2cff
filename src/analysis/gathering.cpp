#include "analysis/gathering.h"

#include <algorithm>
#include <map>

#include "analysis/holder_description.h"
#include "analysis/large_blocks.h"
#include "analysis/python_sites.h"
#include "analysis/rounding.h"
#include "analysis/survivors.h"
#include "analysis/trend.h"

namespace heapspy {
namespace {

constexpr std::uint64_t largest_size = 1ULL << 62;

Evidence::ByClass by_class(const HeapCensus& census) {
  Evidence::ByClass bytes;
  for (std::size_t index = 0; index < census.in_use_by_class.size(); ++index) {
    if (census.in_use_by_class.at(index) > 0)
      bytes[index] = static_cast<double>(census.in_use_by_class.at(index));
  }
  return bytes;
}

std::optional<Evidence::Counts> gather_counts(const Observations& observed) {
  const HeapCensus* const census = census_of(observed);
  // A pool of the user's own grows in blocks of other sizes, and so does a 32-bit heap.
  if (!observed.heap_before || census == nullptr || observed.config.has_own_pool ||
      observed.config.word_bytes != 8 || observed.scanned_at < observed.watched / 4)
    return std::nullopt;
  const ScanResult& scan = observed.scan.value();
  Evidence::Counts counts{
      .last_at = observed.scanned_at + (scan.was_stopped ? Seconds() : scan.walk_time),
      .at_attach = by_class(*observed.heap_before),
      .last = by_class(*census),
      .lost_last = {scan.lost_by_class.begin(), scan.lost_by_class.end()}};
  // Over less than a second, two counts differ mostly by the work that was in hand.
  if (const auto& first = observed.first_count;
      first && counts.last_at - first->walked_at >= Seconds(1)) {
    counts.first_at = first->walked_at;
    counts.lost_first.emplace(first->lost_by_class.begin(), first->lost_by_class.end());
  }
  return counts;
}

bool is_count_awaited(const Observations& observed) {
  return observed.is_attached && observed.heap_before && !observed.scan;
}

// glibc extends the heap by 128 KiB at a time, and a leak may first fill what is free. So without a
// scan, only four such steps are sure to show. Where a scan has said what is lost, or is going to,
// there is less harm in doubting the rest.
double resolution_of_process(const Observations& observed) {
  if (is_count_awaited(observed)) return 0;
  return observed.scan ? 32 << 10 : 512 << 10;
}

// Allocators reserve address space by the megabyte, so only a rise in each half is growth.
std::optional<double> most_grown(const MemoryGauge& memory, Seconds now) {
  if (!memory.first) return std::nullopt;
  const std::vector<Series::Point> points = memory.address_space.series(now).points;
  const auto start = static_cast<double>(memory.first->data);
  const double middle = points.empty() ? start : points[points.size() / 2].floor;
  return std::max(static_cast<double>(memory.most_grown),
                  2 * std::min(middle - start, static_cast<double>(memory.last.data) - middle));
}

// The attach itself gives the process a few pages, which would outweigh a second of slow growth.
double grown_since_attach(const Series& anonymous) {
  const std::vector<Series::Point>& points = anonymous.points;
  return points.empty() ? 0 : (points.back().floor - points[points.size() / 4].floor) * 4 / 3;
}

Series above_lowest(Series series) {
  // Until the first reading, the history knows no better than zero.
  std::erase_if(series.points, [](const Series::Point& point) { return point.floor == 0; });
  if (series.points.empty()) return series;
  const double lowest = std::ranges::min(series.points, {}, &Series::Point::floor).floor;
  for (Series::Point& point : series.points) point.floor -= lowest;
  return series;
}

// What some blocks take up, as they were requested and as the allocator holds them.
struct Footprint {
  double requested = 0;
  double usable = 0;
  double resident = 0;
};

class Gatherer {
 public:
  explicit Gatherer(const Observations& observed) : observed_(observed) {}

  Evidence gather() && {
    Report::Process& process = evidence_.report.processes.emplace_back();
    process.pid = raw(observed_.config.pid);
    if (observed_.end)
      process.end = *observed_.end == ProcessEnd::exec ? WatchEnd::exec : WatchEnd::exited;
    // An idle service's timers take less.
    process.balance.was_at_work = observed_.processor_time > std::max(Seconds(0.02), now_ / 200);
    evidence_.counts = gather_counts(observed_);
    evidence_.anonymous = above_lowest(observed_.memory.anonymous.series(now_));
    if (!observed_.config.is_from_start)
      evidence_.process_growth = most_grown(observed_.memory, now_);
    if (evidence_.process_growth && is_count_awaited(observed_))
      evidence_.process_growth = grown_since_attach(evidence_.anonymous);
    if (has_python(observed_)) evidence_.interpreter_bytes = most_cached_by_python;
    evidence_.process_resolution = resolution_of_process(observed_);
    std::vector<Footprint> live(observed_.ledger.sites().size());
    observed_.ledger.for_each_block([&](Address, const Block& block) {
      add_to(live[block.site], static_cast<double>(block.size), block.weight);
    });
    const std::size_t sites =
        live.size() + observed_.holdings.grown.size() + observed_.fillings.size();
    evidence_.sites.reserve(sites);
    evidence_.report.sites.reserve(sites);
    for (const Ledger::Site& site : observed_.ledger.sites())
      add_site(site, live[evidence_.sites.size()]);
    observed_.ledger.for_each_block([this](Address, const Block& block) { add_block(block); });
    add_survivors(observed_.ledger, evidence_);
    const std::vector<OwnerKind> python_kinds = find_python_owners(observed_);
    for (std::uint32_t index = 0; index < evidence_.sites.size(); ++index)
      add_fate(index, python_kinds[index]);
    for (const OlderRange& range : add_touched_pages(observed_, evidence_)) add_older(range);
    // Whatever holds a script's heap also holds its garbage, so a count alone says nothing there.
    if (std::ranges::none_of(evidence_.sites,
                             [](const auto& site) { return site.survivors.has_value(); })) {
      for (const SiteHolder& holder : observed_.holdings.grown) add_placeholder(holder);
    }
    return std::move(evidence_);
  }

 private:
  std::uint64_t usable_size(std::uint64_t request) const {
    return std::min(heap_.usable_size(std::min(request, largest_size)), largest_size);
  }

  void add_to(Footprint& sum, double size, double blocks) const {
    const std::uint64_t usable = usable_size(whole(size));
    // Where sizes are not from a fixed list, each block has a header of one word.
    const bool has_header = !std::ranges::binary_search(heap_.block_sizes, usable);
    sum.requested += size * blocks;
    sum.usable += static_cast<double>(usable) * blocks;
    sum.resident += static_cast<double>(usable + (has_header ? 8 : 0)) * blocks;
  }

  Report::Site& add_to_report() {
    return evidence_.report.sites.emplace_back(
        Report::Site{.pid = raw(observed_.config.pid), .process = 0});
  }

  void add_site(const Ledger::Site& facts, Footprint live) {
    Evidence::Site& site = evidence_.sites.emplace_back(Evidence::Site{
        .live = facts.live,
        .allocated = facts.allocated,
        .unknown_bytes = facts.unknown_bytes,
        .first_seen = facts.first_seen,
        .oldest_birth = now_,
        .kept = facts.history.series(now_),
        // A collector's heap is not walked, or has more garbage at one moment than at another.
        .is_in_heap = !facts.is_mapping && !facts.collector,
        .first_class = size_class_of(usable_size(std::min(facts.smallest, facts.largest))),
        // A block gets the next size up if what is left of its chunk is too small to use, and a
        // large one is rounded up to pages.
        .last_class = size_class_of(usable_size(facts.largest) +
                                    (facts.largest >= 128 << 10 ? facts.largest / 4 : 16))});
    if (std::ranges::none_of(site.kept.points, &Series::Point::floor))
      site.kept.points = std::vector<Series::Point>();
    // A line may keep its long strings and free its short ones, which have far more overhead. So
    // the blocks that it has freed count only if none is live.
    if (live.requested == 0 && facts.allocated.bytes > 0)
      add_to(live, facts.allocated.bytes / facts.allocated.blocks, 1);
    if (!facts.is_mapping && live.requested > 0) {
      site.usable_per_byte = live.usable / live.requested;
      if (!observed_.config.has_own_pool) site.resident_per_byte = live.resident / live.requested;
    }
    describe(facts, site, add_to_report());
  }

  void describe(const Ledger::Site& facts, Evidence::Site& site, Report::Site& words) const {
    const Bounds bounds = confidence_bounds(facts.live, facts.allocated.interval());
    words.live_bytes = whole(facts.live.bytes);
    words.live_bytes_low = whole(bounds.low);
    words.live_bytes_high = whole(bounds.high);
    words.live_blocks = whole(facts.live.blocks);
    words.allocated_bytes = whole(facts.allocated.bytes);
    words.allocated_blocks = whole(facts.allocated.blocks);
    words.samples = facts.allocated.samples;
    const auto share = observed_.resident_shares.find(facts.stack);
    const bool is_measured = share != observed_.resident_shares.end();
    if (facts.is_mapping || (is_measured && facts.live.samples > 0)) {
      site.resident_per_byte = is_measured ? share->second : 1;
      (facts.is_mapping ? words.resident_bytes : words.touched_bytes) =
          whole(static_cast<double>(words.live_bytes) * site.resident_per_byte);
    }
    // One array of linked nodes has slots too. A pool has a free list, or ever more equal blocks.
    if (const auto found = observed_.pools.find(facts.stack);
        found != observed_.pools.end() && !found->second.slot_sizes.empty() &&
        (found->second.alloc || (facts.live.samples > 1 && facts.smallest == facts.largest)))
      words.pool = found->second;
    if (facts.collector) words.garbage_collected = true;
    if (facts.unknown_bytes > 0) words.unknown_bytes = whole(facts.unknown_bytes);
    if (!site.kept.points.empty()) words.history = curve_of(site.kept);
  }

  void add_block(const Block& block) {
    Evidence::Site& site = evidence_.sites[block.site];
    const Seconds age = std::max(now_ - block.birth, Seconds::zero());
    const double bytes = static_cast<double>(block.size) * block.weight;
    site.oldest_birth = std::min(site.oldest_birth, block.birth);
    if (age >= evidence_.min_age) site.suspect_bytes += bytes;
    const std::uint64_t usable = usable_size(block.size);
    if (site.is_in_heap)
      site.live_by_class[size_class_of(usable)] += static_cast<double>(usable) * block.weight;
    std::optional<double>& mean_age = evidence_.report.sites[block.site].mean_age_seconds;
    mean_age = mean_age.value_or(0) +
               (bytes > 0 ? age.count() * bytes / std::max(site.live.bytes, bytes) : 0);
  }

  void add_fate(std::uint32_t index, OwnerKind python_kind) {
    Evidence::Site& site = evidence_.sites[index];
    Report::Site& words = evidence_.report.sites[index];
    if (evidence_.min_age > Seconds::zero()) words.suspect_bytes = whole(site.suspect_bytes);
    if (words.mean_age_seconds) {
      words.mean_age_seconds = rounded(*words.mean_age_seconds, 1000);
      words.oldest_age_seconds = rounded((now_ - site.oldest_birth).count(), 1000);
    }
    if (!observed_.scan || index >= observed_.scan->sites.size()) return;
    const SiteFate& fate = observed_.scan->sites[index];
    site.lost_bytes = fate.lost_bytes;
    site.rate_before_exit = fate.counted_bytes_per_second;
    if (fate.untouched_bytes > 0 && fate.checked_bytes > 0 && !words.touched_bytes) {
      const double share = std::max(0.0, 1 - fate.untouched_bytes / fate.checked_bytes);
      site.resident_per_byte *= share;
      words.touched_bytes = whole(site.live.bytes * share);
    }
    const auto found = observed_.holdings.sites.find(index);
    const SiteHolder holder =
        found != observed_.holdings.sites.end() ? found->second : SiteHolder();
    if (!holder.block_type.empty()) words.type = holder.block_type;
    // At the end of a run, one lost block of many counts.
    const bool is_finished = observed_.end == ProcessEnd::exited && observed_.config.is_from_start;
    if (fate.lost_bytes > (is_finished ? 0 : fate.checked_bytes / 2)) {
      site.owner = owner_for(OwnerKind::lost, {});
      site.head = fate.lost_through;
      site.head_size = fate.head_size;
      if (!holder.cycle.empty()) words.cycle = holder.cycle;
    } else {
      site.owner = owner_for(python_kind, holder, fate.held_by);
      add_holder(holder, words);
      if (python_kind == OwnerKind::garbage) words.uncollected = true;
    }
  }

  // Without holders, as in a recording from a device, a global's address will do.
  std::uint32_t owner_for(OwnerKind kind, const SiteHolder& holder,
                          const std::optional<HoldingPath>& path = {}) {
    std::uint64_t identity = 0;
    if (kind == OwnerKind::line) {
      identity = holder.id != HolderId::none              ? raw(holder.id)
                 : path && path->root == RootKind::global ? path->address.value()
                                                          : 0;
      if (identity != 0) kind = OwnerKind::holder;
    }
    const auto [found, is_new] = owners_.try_emplace({kind, identity}, evidence_.owners.size());
    if (is_new) evidence_.owners.push_back({kind});
    const bool is_counted = evidence_.counts && evidence_.counts->first_at && holder.growth;
    if (is_counted && kind == (holder.is_garbage ? OwnerKind::garbage : OwnerKind::holder))
      evidence_.owners[found->second].growth = holder.growth;
    return found->second;
  }

  void add_older(const OlderRange& range) {
    const double touched = range.touched.points.back().floor;
    evidence_.sites.push_back({.owner = owner_for(OwnerKind::line, range.holder),
                               .suspect_bytes = touched,
                               .touched = range.touched});
    Report::Site& words = add_to_report();
    words.live_bytes = words.live_bytes_low = words.live_bytes_high =
        std::max(whole(touched), range.range.size());
    words.live_blocks = 1;
    words.older_address = range.range.start.value();
    words.stack_complete = true;
    words.history = curve_of(range.touched);
    (range.is_block ? words.touched_bytes : words.resident_bytes) = whole(touched);
    add_holder(range.holder, words);
  }

  void add_placeholder(const SiteHolder& holder) {
    if (holder.is_internal && !holder.is_garbage) return;
    evidence_.sites.push_back(
        {.owner = owner_for(holder.is_garbage ? OwnerKind::garbage : OwnerKind::line, holder),
         .oldest_birth = now_,
         .is_placeholder = true});
    Report::Site& words = add_to_report();
    words.stack_complete = true;
    add_holder(holder, words);
    if (holder.is_garbage) words.uncollected = true;
  }

  const Observations& observed_;
  const Seconds now_ = observed_.watched;
  const HeapCensus heap_ =
      observed_.scan ? observed_.scan->census : observed_.heap_before.value_or(HeapCensus());
  Evidence evidence_{.owners = {{}}, .now = now_, .min_age = observed_.config.min_age};
  std::map<std::pair<OwnerKind, std::uint64_t>, std::uint32_t> owners_ = {
      {{OwnerKind::line, 0}, 0}};
};

}  // namespace

const HeapCensus* census_of(const Observations& observed) {
  return observed.scan && observed.scan->is_complete ? &observed.scan->census : nullptr;
}

bool has_allocated_nothing(const Observations& observed) {
  return observed.config.is_from_start && observed.missed_events() == 0 &&
         !observed.config.interval.value_or(0) &&
         std::ranges::all_of(observed.ledger.sites(), &Ledger::Site::is_mapping);
}

Evidence gather_figures(const Observations& observed) {
  return Gatherer(observed).gather();
}

bool is_anything_rising(const Observations& observed) {
  Series all;
  for (const Ledger::Site& site : observed.ledger.sites()) {
    if (site.live.samples == 0) continue;
    const Series series = site.history.series(observed.watched);
    if (find_growth(series, {site.live.bytes / static_cast<double>(site.live.samples)}))
      return true;
    add_series(all, series);
  }
  return find_growth(all, {}).has_value();
}

// Only the points at which the curve turns.
Report::Curve curve_of(const Series& series) {
  Report::Curve curve;
  const auto& points = series.points;
  for (std::size_t index = 1; index < points.size(); ++index) {
    const double floor = points[index].floor;
    if (floor != points[index - 1].floor || index == 1 || index + 1 == points.size() ||
        floor != points[index + 1].floor) {
      curve.push_back({rounded((series.period * index).count(), 1000), rounded(floor, 1)});
    }
  }
  return curve;
}

}  // namespace heapspy
