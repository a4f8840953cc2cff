#include "ledger/ledger.h"

#include <algorithm>

namespace heapspy {
namespace {

double stands_for(const Block& block) {
  return (static_cast<double>(block.size) + 1) * block.weight;
}

// The most blocks that each site may keep, for all together to keep about `total`.
std::size_t fair_share(const std::deque<Ledger::Site>& sites, std::size_t total) {
  std::vector<std::size_t> counts;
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
}

void Ledger::count_in(Seconds time, const Block& block) {
  Site& site = sites_[block.site];
  site.live.add(block.size, block.weight);
  site.history.record(time, site.live.bytes, site.live.variance);
}

void Ledger::count_out(Seconds time, const Block& block) {
  Site& site = sites_[block.site];
  site.live.remove(block.size, block.weight);
  site.history.record(time, site.live.bytes, site.live.variance);
}

void Ledger::apply(Seconds time, const Allocated& event) {
  const auto [place, is_new] = site_of_.try_emplace(event.stack, sites_.size());
  if (is_new) sites_.emplace_back().stack = event.stack;
  const Block block{event.size, place->second, time, 1 / event.probability};
  // Whatever was at this address has been freed, whether or not we heard of it.
  if (const auto replaced = blocks_.put(event.address, block)) count_out(time, *replaced);
  sites_[block.site].allocated.add(block.size, block.weight);
  count_in(time, block);
  ++samples_;
}

void Ledger::apply(Seconds time, const Freed& event) {
  if (const auto block = blocks_.take(event.address)) count_out(time, *block);
}

void Ledger::apply(Seconds time, const ResizeBegan& event) {
  const auto block = blocks_.take(event.address);
  if (!block) return;
  const auto [place, is_new] = resizing_.try_emplace({event.address, event.thread}, *block);
  if (!is_new) count_out(time, std::exchange(place->second, *block));
}

void Ledger::apply(Seconds time, const ResizeEnded& event) {
  const auto entry = resizing_.extract(std::pair(event.address, event.thread));
  if (!entry) return;
  const auto gone = event.released ? entry.mapped() : blocks_.put(event.address, entry.mapped());
  if (gone) count_out(time, *gone);
}

void Ledger::apply(Seconds time, const FreesMissed& event) {
  const auto write_off = [&](const Block& block) {
    sites_[block.site].unknown_bytes += static_cast<double>(block.size) * block.weight;
    count_out(time, block);
  };
  std::vector<Address> doubtful;
  blocks_.for_each([&](Address address, const Block& /*block*/) {
    if (!std::ranges::binary_search(event.survivors, address)) doubtful.push_back(address);
  });
  for (const Address address : doubtful) {
    if (const auto block = blocks_.take(address)) write_off(*block);
  }
  for (const auto& [key, block] : resizing_) write_off(block);
  resizing_.clear();
}

// Priority sampling: a block is kept with a chance in proportion to the bytes that it stands for.
std::vector<Address> Ledger::thin(Seconds time, std::size_t count, std::mt19937_64& random) {
  const std::size_t share = fair_share(sites_, count);
  std::vector<double> thresholds;
  for (const Site& site : sites_) {
    const bool is_over = site.live.samples > share;
    thresholds.push_back(is_over ? (site.live.bytes + site.live.blocks) / static_cast<double>(share)
                                 : 0);
  }
  std::vector<std::pair<Address, Block>> light;
  blocks_.for_each([&](Address address, const Block& block) {
    if (stands_for(block) < thresholds[block.site]) light.emplace_back(address, block);
  });
  // The table's own order differs from run to run, and a seed should not.
  std::ranges::sort(light, {}, &std::pair<Address, Block>::first);

  std::vector<Address> dropped;
  for (auto [address, block] : light) {
    const double chance = stands_for(block) / thresholds[block.site];
    Tally& live = sites_[block.site].live;
    live.remove(block.size, block.weight);
    if (std::bernoulli_distribution(chance)(random)) {
      block.weight /= chance;
      live.add(block.size, block.weight);
      blocks_.put(address, block);
    } else {
      blocks_.take(address);
      dropped.push_back(address);
    }
  }
  for (std::size_t index = 0; index < sites_.size(); ++index) {
    Site& site = sites_[index];
    if (thresholds[index] > 0) site.history.record(time, site.live.bytes, site.live.variance);
  }
  return dropped;
}

std::vector<StackId> Ledger::uncertain_holders(std::size_t count) const {
  std::vector<const Site*> holders;
  for (const Site& site : sites_) {
    if (site.live.samples >= 2 && site.live.variance > 0 && site.history.recent_floor() > 0) {
      holders.push_back(&site);
    }
  }
  std::ranges::sort(holders, std::greater(), [](const Site* site) { return site->live.bytes; });
  std::vector<StackId> stacks;
  for (std::size_t index = 0; index < std::min(count, holders.size()); ++index) {
    stacks.push_back(holders[index]->stack);
  }
  return stacks;
}

}  // namespace heapspy
