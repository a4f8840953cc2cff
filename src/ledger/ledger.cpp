#include "ledger/ledger.h"

#include <algorithm>
#include <utility>

namespace heapspy {
namespace {

double stands_for(const Block& block) {
  return (static_cast<double>(block.size) + 1) * block.weight;
}

// The most blocks that each site may keep, for all together to keep about `total`.
std::size_t fair_share(const std::deque<Ledger::Site>& sites, std::size_t total) {
  std::vector<std::size_t> counts;
  counts.reserve(sites.size());
  for (const Ledger::Site& site : sites) counts.push_back(site.live.samples);
  std::ranges::sort(counts);
  for (std::size_t met = 0; met < counts.size(); ++met) {
    const std::size_t each = total / (counts.size() - met);
    if (counts[met] > each) return std::max<std::size_t>(each, 1);
    total -= counts[met];
  }
  return counts.empty() ? 0 : counts.back();
}

}  // namespace

void Ledger::accept(Seconds time, const Event& event) {
  std::visit([&](const auto& kind) { apply(time, kind); }, event);
  // In the middle of a realloc, the old block and the new one both count as live.
  if (std::holds_alternative<ResizeEnded>(event) ||
      (std::holds_alternative<Allocated>(event) && resizing_.empty()))
    peak_log_.consider(time);
}

void Ledger::tell_peak_log(std::uint32_t site) {
  using Kind = PeakLog::Kind;
  const Site& facts = sites_[site];
  const bool are_large = facts.live.bytes >= facts.live.blocks * PeakLog::large;
  peak_log_.set_live(site,
                     facts.is_mapping ? Kind::mappings
                     : are_large      ? Kind::large_blocks
                                      : Kind::blocks,
                     {facts.live.bytes, facts.live.variance});
}

void Ledger::count_in(Seconds time, const Block& block) {
  Site& site = sites_[block.site];
  site.live.add(block.size, block.weight);
  site.history.record(time, site.live.bytes, site.live.variance);
  tell_peak_log(block.site);
}

void Ledger::count_out(Seconds time, const Block& block) {
  Site& site = sites_[block.site];
  site.live.remove(block.size, block.weight);
  site.history.record(time, site.live.bytes, site.live.variance);
  tell_peak_log(block.site);
}

std::uint64_t Ledger::length_of(const Block& block) const {
  return sites_[block.site].is_mapping ? block.size : 0;
}

// Whatever was in its place has been freed, whether or not we heard of it.
void Ledger::put(Seconds time, const PlacedBlock& placed) {
  if (const std::uint64_t length = length_of(placed.block)) {
    apply(time, Freed{placed.address, length});
    mappings_.put(placed.address, placed.block);
  } else if (const auto replaced = blocks_.put(placed.address, placed.block)) {
    count_out(time, *replaced);
  }
}

std::vector<PlacedBlock> Ledger::take(Seconds time, Address address, std::uint64_t length) {
  if (length == 0) {
    const auto block = blocks_.take(address);
    return block ? std::vector{PlacedBlock{address, *block}} : std::vector<PlacedBlock>();
  }
  MappingTable::Cut cut = mappings_.cut({address, (address + length).align_up(page_bytes_)});
  for (const Block& part : cut.kept) count_in(time, part);
  for (const PlacedBlock& part : cut.removed) count_in(time, part.block);
  for (const Block& whole : cut.before) count_out(time, whole);
  return std::move(cut.removed);
}

void Ledger::apply(Seconds time, const Allocated& event) {
  const std::uint64_t size =
      event.is_mapping ? Address(event.size).align_up(page_bytes_).value() : event.size;
  if (event.is_mapping && event.address + size <= event.address) return;
  const auto [place, is_new] = site_of_.try_emplace(event.stack, sites_.size());
  if (is_new) {
    sites_.emplace_back().stack = event.stack;
    sites_.back().is_mapping = event.is_mapping;
    sites_.back().first_seen = time;
  }
  Site& site = sites_[place->second];
  if (event.collector && std::exchange(site.collector, event.collector) != event.collector)
    ++site.collector_changes;
  site.smallest = std::min(site.smallest, size);
  site.largest = std::max({site.largest, size, std::uint64_t{1}});
  const Block block{size, place->second, time, 1 / event.probability};
  site.allocated.add(block.size, block.weight);
  count_in(time, block);
  put(time, {event.address, block});
  ++samples_;
}

void Ledger::apply(Seconds time, const Collected& event) {
  constexpr std::size_t most_collectors = 1 << 16;
  if (collections_.size() >= most_collectors) collections_.clear();
  Collections& collections = collections_[event.collector];
  collections = {std::min(event.horizon, time), collections.count + 1};
}

void Ledger::apply(Seconds time, const Freed& event) {
  if (event.length != 0) {
    for (const PlacedBlock& part : take(time, event.address, event.length))
      count_out(time, part.block);
  } else if (const auto block = blocks_.take(event.address)) {
    count_out(time, *block);
  }
}

void Ledger::apply(Seconds time, const ResizeBegan& event) {
  std::vector<PlacedBlock> parts = take(time, event.address, event.length);
  if (parts.empty()) return;
  for (const PlacedBlock& stale :
       std::exchange(resizing_[{event.address, event.thread}], std::move(parts))) {
    count_out(time, stale.block);
  }
}

void Ledger::apply(Seconds time, const ResizeEnded& event) {
  const auto entry = resizing_.extract(std::pair(event.address, event.thread));
  if (!entry) return;
  for (const PlacedBlock& part : entry.mapped()) {
    if (event.released) {
      count_out(time, part.block);
    } else {
      put(time, part);
    }
  }
}

void Ledger::apply(Seconds time, const FreesMissed& event) {
  const auto write_off = [&](const std::vector<PlacedBlock>& parts) {
    for (const auto& [address, block] : parts) {
      sites_[block.site].unknown_bytes += static_cast<double>(block.size) * block.weight;
      count_out(time, block);
    }
  };
  std::vector<Freed> doubtful;
  for_each_block([&](Address address, const Block& block) {
    if (!std::ranges::binary_search(event.survivors, address))
      doubtful.push_back({address, length_of(block)});
  });
  for (const Freed& block : doubtful) write_off(take(time, block.address, block.length));
  for (const auto& [key, parts] : resizing_) write_off(parts);
  resizing_.clear();
}

// Priority sampling: a block is kept with a chance in proportion to the bytes that it stands for.
Thinned Ledger::plan_thinning(std::size_t count, std::mt19937_64& random) const {
  const std::size_t share = fair_share(sites_, count);
  std::vector<double> thresholds;
  for (const Site& site : sites_) {
    const bool is_over = site.live.samples > share;
    thresholds.push_back(is_over ? (site.live.bytes + site.live.blocks) / static_cast<double>(share)
                                 : 0);
  }
  std::vector<PlacedBlock> light;
  for_each_block([&](Address address, const Block& block) {
    if (stands_for(block) < thresholds[block.site]) light.push_back({address, block});
  });
  // The table's own order differs from run to run, and a seed should not.
  std::ranges::sort(light, {}, &PlacedBlock::address);

  Thinned plan;
  plan.changes.reserve(light.size());
  for (const auto& [address, block] : light) {
    const double chance = stands_for(block) / thresholds[block.site];
    plan.changes.push_back(
        {address, std::bernoulli_distribution(chance)(random) ? block.weight / chance : 0});
  }
  return plan;
}

// All that are kept gain weight before any is dropped, so that no history shows a fall.
void Ledger::apply(Seconds time, const Thinned& event) {
  for (const bool drops : {false, true}) {
    for (const auto [address, weight] : event.changes) {
      if ((weight == 0) != drops) continue;
      std::optional<Block> block = mappings_.find(address);
      if (!block) block = blocks_.find(address);
      if (block && drops) apply(time, Freed{address, length_of(*block)});
      if (!block || drops) continue;
      block->weight = weight;
      count_in(time, *block);
      put(time, {address, *block});
    }
  }
}

bool Ledger::restore(Site site) {
  if (!site_of_.emplace(site.stack, sites_.size()).second) return false;
  site.live = {};
  samples_ += site.allocated.samples;
  sites_.push_back(std::move(site));
  return true;
}

bool Ledger::restore(const PlacedBlock& placed) {
  const auto& [address, block] = placed;
  if (block.site >= sites_.size() || address + length_of(block) < address) return false;
  sites_[block.site].live.add(block.size, block.weight);
  tell_peak_log(block.site);
  put(block.birth, placed);
  return true;
}

bool Ledger::restore(PeakLog::Peak peak, const MemoryUsage& first, const MemoryUsage& last) {
  const std::vector<Outline::Point>& points = peak.outline.points;
  if (peak.sites.size() > sites_.size() || points.size() > Outline::most_points ||
      !std::ranges::is_sorted(points, {}, &Outline::Point::time))
    return false;
  peak_log_.restore(std::move(peak), first, last);
  return true;
}

std::vector<StackId> Ledger::uncertain_holders(std::size_t count) const {
  // A collector's garbage is live for a while too, so there it is survivors that count.
  std::vector<bool> has_survivor(sites_.size());
  if (!collections_.empty()) {
    blocks_.for_each([&](Address /*address*/, const Block& block) {
      const auto found = collections_.find(sites_[block.site].collector);
      if (found != collections_.end() && block.birth < found->second.horizon)
        has_survivor[block.site] = true;
    });
  }
  std::vector<const Site*> holders;
  for (std::size_t index = 0; index < sites_.size(); ++index) {
    const Site& site = sites_[index];
    const bool holds =
        site.live.samples >= 2 && site.live.variance > 0 && site.history.recent_floor() > 0;
    if (collections_.contains(site.collector) ? has_survivor[index] : holds)
      holders.push_back(&site);
  }
  std::ranges::sort(holders, std::greater(), [](const Site* site) { return site->live.bytes; });
  std::vector<StackId> stacks;
  for (std::size_t index = 0; index < std::min(count, holders.size()); ++index) {
    stacks.push_back(holders[index]->stack);
  }
  return stacks;
}

}  // namespace heapspy
