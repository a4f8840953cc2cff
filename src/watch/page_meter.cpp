#include "watch/page_meter.h"

#include <algorithm>
#include <functional>

#include "base/range_set.h"

namespace heapspy {
namespace {

constexpr std::uint64_t large = PeakLog::large;

}  // namespace

void PageMeter::Gauge::read(Seconds now, double bytes) {
  const double level = std::min(std::exchange(reading, bytes), bytes);
  history.record(now, level, 0);
  if (lowest == 0 || (level > 0 && level < lowest)) lowest = level;
  highest = std::max(highest, level);
}

void PageMeter::find_untouched_ranges() {
  constexpr std::size_t most = 64;
  const Residency residency(observed_.config.pid);
  for (const MappingUsage& entry : residency.read_usage()) {
    const Mapping& mapping = entry.mapping;
    if (mapping.inode != 0 || !mapping.writable || entry.is_stack ||
        mapping.range.size() < entry.anonymous + large / 2)
      continue;
    std::vector<AddressRange> occupied;
    residency.find_occupied(entry, occupied, {});
    const RangeSet holes = RangeSet({mapping.range}).without(RangeSet(std::move(occupied)));
    for (const AddressRange hole : holes.ranges()) {
      if (hole.size() >= large / 2) untouched_.push_back({hole});
    }
  }
  std::ranges::sort(untouched_, std::greater(),
                    [](const Untouched& each) { return each.range.size(); });
  untouched_.resize(std::min(untouched_.size(), most));
}

// From a new block upwards, a range is the allocator's, and its growth is that of the sites.
void PageMeter::note(const Allocated& sample) {
  if (sample.size >= large && !sample.is_mapping && !sample.collector)
    large_blocks_.insert(sample.address);
  for (auto& [range, gauge] : untouched_) {
    if (sample.address < range.end && sample.address + sample.size >= range.start)
      range.end = std::max(range.start, sample.address);
  }
}

void PageMeter::measure(Seconds now) {
  const Residency residency(observed_.config.pid);
  for (auto& [range, gauge] : untouched_) {
    const auto count = residency.count({range.start, range.end.align_down(page_size)});
    if (count) gauge.read(now, static_cast<double>(count->private_bytes));
    // It has been given back, and whatever comes there next is something else.
    if (gauge.reading < gauge.highest / 2) range.end = range.start;
  }
  measure_sites(residency, now);
  publish();
}

void PageMeter::measure_sites(const Residency& residency, Seconds now) {
  struct Sizes {
    double large = 0;
    double measured = 0;  // A part of those, of which these are resident:
    double resident = 0;
    double own = 0;
  };
  const Ledger& ledger = observed_.ledger;
  std::map<std::uint32_t, Sizes> sizes;
  const auto add = [&](Address address, const Block& block) {
    // A few hundred are enough to tell a site's share.
    constexpr double enough = 256;
    Sizes& site = sizes[block.site];
    const double bytes = static_cast<double>(block.size) * block.weight;
    const double chance = enough * bytes / ledger.sites()[block.site].live.bytes;
    site.large += bytes;
    if (static_cast<double>(absl::HashOf(address)) > chance * static_cast<double>(SIZE_MAX)) return;
    if (const auto count = residency.count({address, address + block.size})) {
      const double weight = block.weight / std::min(chance, 1.0);
      site.measured += static_cast<double>(block.size) * weight;
      site.resident += static_cast<double>(std::min(count->bytes, block.size)) * weight;
      site.own += static_cast<double>(std::min(count->private_bytes, block.size)) * weight;
    }
  };
  ledger.mappings().for_each(add);
  std::erase_if(large_blocks_, [&](Address address) {
    const auto block = ledger.heap_block_at(address);
    if (block && block->size >= large) add(address, *block);
    return !block || block->size < large;
  });

  std::map<StackId, double> readings;
  for (const auto& [stack, gauge] : sites_) readings[stack] = 0;
  for (const auto& [index, site] : sizes) {
    const Ledger::Site& facts = ledger.sites()[index];
    if (site.measured == 0) {
      readings.erase(facts.stack);  // The process has gone.
      continue;
    }
    const double small = std::max(0.0, facts.live.bytes - site.large);
    const Fullest now_has{small + site.large, small + site.large * site.resident / site.measured};
    observed_.resident_shares[facts.stack] = now_has.resident / now_has.live;
    if (Fullest& fullest = fullest_[facts.stack];
        now_has.resident >= fullest.resident || now_has.live > 2 * fullest.live) {
      fullest = now_has;
      observed_.fullest_shares[facts.stack] = now_has.resident / now_has.live;
    }
    // Shared pages may have been there all along, and only be new to this process.
    readings[facts.stack] = site.large * site.own / site.measured;
  }
  for (const auto& [stack, bytes] : readings) sites_[stack].read(now, bytes);
}

// A site counts even before it has risen, since it may go on where an older range has stopped.
void PageMeter::publish() {
  std::multimap<double, Filling, std::greater<>> by_rise;
  for (const auto& [range, gauge] : untouched_) {
    if (gauge.highest > 0) by_rise.insert({gauge.highest, {{}, range, gauge.history.state()}});
  }
  for (const auto& [stack, gauge] : sites_) {
    if (gauge.reading > 0)
      by_rise.insert({gauge.reading - gauge.lowest, {stack, {}, gauge.history.state()}});
  }
  observed_.fillings.clear();
  for (auto& [rise, filling] : by_rise) {
    if (observed_.fillings.size() < Filling::most) observed_.fillings.push_back(std::move(filling));
  }
}

}  // namespace heapspy
