#include "ledger/class_counts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

namespace heapspy {
namespace {

using ByClass = std::array<double, std::tuple_size_v<decltype(HeapCensus::in_use_by_class)>>;

std::size_t class_of(std::uint64_t size) {
  return size_class_of(std::min<std::uint64_t>(size, 1ULL << 62));
}

std::uint64_t usable_size(const Criteria& criteria, std::uint64_t request) {
  constexpr std::uint64_t largest = 1ULL << 62;
  return std::min(criteria.heap_after->usable_size(std::min(request, largest)), largest);
}

struct Classes {
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;

  // Allocators round a large block up to pages, which can take it into the next class.
  void add(std::uint64_t size) {
    first = std::min(first, class_of(size));
    last = std::max(last, class_of(size) + (size >= 128 << 10 ? 1 : 0));
  }
  auto of(auto& all) const { return std::span(all).subspan(first, last + 1 - first); }
  double sum(const auto& all) const {
    return std::accumulate(of(all).begin(), of(all).end(), 0.0, [](double total, auto bytes) {
      return total + static_cast<double>(bytes);
    });
  }
};

ByClass change_of(const Criteria& criteria) {
  ByClass change{};
  for (std::size_t index = 0; index < change.size(); ++index) {
    change.at(index) = static_cast<double>(criteria.heap_after->in_use_by_class.at(index)) -
                       static_cast<double>(criteria.heap_before->in_use_by_class.at(index));
  }
  return change;
}

// A collector's heap is either not walked, or holds more garbage at one moment than at another.
bool is_in_census(const Ledger::Site& facts) {
  return !facts.is_mapping && !facts.collector;
}

double usable_bytes(const Criteria& criteria, const Block& block) {
  return static_cast<double>(usable_size(criteria, block.size)) * block.weight;
}

// A block gets the next size up if what is left of its chunk is too small to use.
Classes all_classes_of(const Criteria& criteria, const Ledger::Site& facts) {
  Classes classes;
  classes.add(usable_size(criteria, facts.smallest));
  classes.add(usable_size(criteria, facts.largest) + 16);
  return classes;
}

// The two sites that are sampled most thinly, of those that make blocks of one class.
struct Thinnest {
  std::size_t site = SIZE_MAX;
  double interval = 0;
  double next_interval = 0;

  void offer(std::size_t other, double its_interval) {
    next_interval = std::max(next_interval, std::min(interval, its_interval));
    if (its_interval > interval) std::tie(site, interval) = std::pair(other, its_interval);
  }
};

// With this many samples an estimate is good to a fifth, and fewer blocks may come and go.
constexpr double many = 32;

bool could_use_count(const Assessment& site) {
  const Ledger::Site& facts = *site.site;
  // Many light samples do not make up for a few heavy ones.
  const bool is_vague = is_leak(site.verdict) &&
                        site.live_bounds.high - site.live_bounds.low > facts.live.bytes * 0.3;
  return (static_cast<double>(facts.live.samples) < many || is_vague) && is_in_census(facts) &&
         !site.is_filling && facts.unknown_bytes == 0 && facts.allocated.bytes > 0;
}

// For a site to which a count of so many blocks and usable bytes belongs. Empty if it is no leak.
std::optional<Verdict> verdict_by_count(const Assessment& site, double blocks, double usable,
                                        double lost, double other_leaks, const Criteria& criteria) {
  if (is_leak(site.verdict)) return site.verdict;
  // Two counts cannot show that a rise is even, but the size of the process can.
  const bool mostly_frees = blocks < site.site->allocated.blocks / 2;
  if (!mostly_frees || !criteria.process_keeps_rising || criteria.process_growth < usable / 2)
    return std::nullopt;
  if (lost > usable / 2) return Verdict::lost;
  // Unless other leaks make it rise, and this is a cache that filled at the start.
  const bool has_old_block = site.site->live.samples > 0 && site.oldest_age > criteria.now / 4;
  const bool should_have_one = usable > 5 * site.site->allocated.interval();
  if (other_leaks > usable / 4 || (should_have_one && !has_old_block)) return std::nullopt;
  return Verdict::growing;
}

}  // namespace

void leave_undecided(Assessment& site, double older_bytes, Seconds now) {
  site.verdict = Verdict::undecided;
  site.may_replace_older_blocks = true;
  // A cache replaces every older block in older_bytes / rate. Half as long again leaves the last
  // third of the watch flat, which is what has_levelled_off looks for.
  if (site.growth_bytes_per_second > 0)
    site.time_to_decide =
        std::max(2 * now, Seconds(1.5 * older_bytes / site.growth_bytes_per_second));
}

// Lost sites take their share of each size class's growth first, and then the growing ones whose
// own growth fits it best.
void doubt_by_counts(const Ledger& ledger, const Criteria& criteria, std::span<Assessment> sites) {
  struct Live {
    Classes classes;
    Classes alike;  // A new entry is rarely just the size of the one that it replaces.
    double bytes = 0;
  };
  std::map<std::uint32_t, Live> leaking;
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    const Assessment& site = sites[block.site];
    if (!is_leak(site.verdict) || site.is_filling || !is_in_census(*site.site) ||
        site.site->live.bytes <= 0)
      return;
    const std::uint64_t size = usable_size(criteria, block.size);
    leaking[block.site].classes.add(size);
    for (const std::uint64_t end : {size - size / 4, size + size / 4})
      leaking[block.site].alike.add(end);
    leaking[block.site].bytes += usable_bytes(criteria, block);
  });
  ByClass unclaimed = change_of(criteria);
  const auto claim = [&](Classes classes, double bytes) {
    for (double& change : classes.of(unclaimed)) {
      const double taken = std::clamp(change, 0.0, bytes);
      change -= taken;
      bytes -= taken;
    }
  };
  for (const auto& [index, live] : leaking) {
    if (sites[index].verdict == Verdict::lost) claim(live.classes, live.bytes);
  }
  std::multimap<double, std::pair<std::uint32_t, double>> by_fit;
  for (const auto& [index, live] : leaking) {
    const Assessment& site = sites[index];
    if (site.verdict != Verdict::growing) continue;
    const double grown =
        live.bytes * std::clamp(site.grown_bytes / site.site->live.bytes, 1e-6, 1.0);
    by_fit.insert(
        {std::abs(std::log(std::max(live.classes.sum(unclaimed), 1.0) / grown)), {index, grown}});
  }
  for (const auto& [fit, candidate] : by_fit) {
    const auto [index, grown] = candidate;
    const Classes classes = leaking[index].classes;
    const Classes alike = leaking[index].alike;
    const double older = alike.sum(criteria.heap_before->in_use_by_class);
    const double shown = std::min(classes.sum(unclaimed), alike.sum(unclaimed));
    // Real growth shows in full and replacement not at all, so half is the line between them.
    if (shown >= grown / 2 || older < grown / 2) {
      claim(classes, grown);
    } else {
      leave_undecided(sites[index], older, criteria.now);
    }
  }
}

void correct_by_counts(const Ledger& ledger, const Criteria& criteria,
                       std::span<Assessment> sites) {
  const ByClass change = change_of(criteria);
  ByClass unsampled = change;
  std::vector<double> sampled(sites.size());
  ledger.for_each_block([&](Address /*address*/, const Block& block) {
    if (!is_in_census(*sites[block.site].site)) return;
    unsampled.at(class_of(usable_size(criteria, block.size))) -= usable_bytes(criteria, block);
    sampled[block.site] += usable_bytes(criteria, block);
  });
  ByClass lost{};
  for (const LostGroup& group : criteria.lost_groups)
    lost.at(class_of(group.size)) += static_cast<double>(group.size * group.blocks);
  std::array<Thinnest, ByClass().size()> thinnest;
  ByClass losers{};
  double leaked = 0;
  for (std::size_t index = 0; index < sites.size(); ++index) {
    const Ledger::Site& facts = *sites[index].site;
    leaked += is_leak(sites[index].verdict) ? sites[index].grown_bytes : 0;
    if (facts.is_mapping) continue;
    const Classes classes = all_classes_of(criteria, facts);
    for (double& count : classes.of(losers)) count += sites[index].verdict == Verdict::lost ? 1 : 0;
    // A site with many live blocks blurs the count as much as one with heavy samples does.
    for (Thinnest& each : classes.of(thinnest))
      each.offer(index, std::max(facts.allocated.interval(), facts.live.bytes / many * 4));
  }

  for (std::size_t index = 0; index < sites.size(); ++index) {
    Assessment& site = sites[index];
    const Ledger::Site& facts = *site.site;
    if (!could_use_count(site)) continue;
    const Classes classes = all_classes_of(criteria, facts);
    const double usable = classes.sum(unsampled) + sampled[index];
    const double size = facts.allocated.bytes / facts.allocated.blocks;
    const double blocks =
        usable / usable_bytes(criteria, {.size = static_cast<std::uint64_t>(size)});
    const bool is_alone = std::ranges::all_of(classes.of(thinnest), [&](const Thinnest& each) {
      return each.site == index && each.next_interval < usable / many;
    });
    // Healthy sites blur what is held, but not what is lost.
    const bool loses_alone = site.verdict == Verdict::lost &&
                             std::ranges::max(classes.of(losers)) == 1 &&
                             classes.sum(lost) >= usable * 0.9;
    // No estimate can be right that is above all that is lost.
    const bool is_too_low = blocks * size < site.live_bounds.low / 2 &&
                            !(loses_alone && classes.sum(lost) < usable * 1.5);
    if ((!is_alone && !loses_alone) || blocks < many || is_too_low ||
        blocks * size > 2 * site.live_bounds.high)
      continue;
    const auto verdict =
        verdict_by_count(site, blocks, usable, classes.sum(lost), leaked, criteria);
    if (!verdict) continue;
    site.verdict = *verdict;
    site.counted_bytes = site.grown_bytes = blocks * size;
    // The counts are not taken at the very ends of the watch. And other sites' blocks have been
    // taken off, though they may only have replaced older ones.
    const double doubt = (blocks / 50 + 2 * std::sqrt(blocks)) * size;
    const double others = std::max(0.0, classes.sum(change) - usable);
    site.live_bounds = {site.grown_bytes - doubt, site.grown_bytes + doubt + others};
    site.growth_bytes_per_second =
        site.grown_bytes / std::max(criteria.now - facts.first_seen, Seconds(1e-3)).count();
  }
}

}  // namespace heapspy
