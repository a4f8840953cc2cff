#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include "base/event.h"
#include "ledger/block_table.h"
#include "ledger/history.h"
#include "ledger/mapping_table.h"
#include "ledger/peak_log.h"
#include "ledger/tally.h"

namespace heapspy {

// The live sampled blocks, and the totals of each site: each distinct allocating stack.
class Ledger final : public EventSink {
 public:
  struct Site {
    StackId stack{};
    bool is_mapping = false;
    Tally live;
    Tally allocated;
    double unknown_bytes = 0;  // In blocks whose free may have been missed. Never counted as live.
    History history;           // Of `live`.
    Seconds first_seen{};
    // That of its latest block, and how often that has changed.
    Address collector;
    std::uint32_t collector_changes = 0;
    // Of all the blocks that it has made.
    std::uint64_t smallest = UINT64_MAX;
    std::uint64_t largest = 0;
  };

  struct Collections {
    Seconds horizon{};
    std::uint64_t count = 0;
  };

  // Mappings take up whole pages, of the size that the target's machine has.
  explicit Ledger(std::uint64_t page_bytes = 4096) : page_bytes_(page_bytes) {}

  void accept(Seconds time, const Event& event) override;

  // Chooses blocks to drop at random until about `count` are left, from the sites that have the
  // most, and raises the weights of the rest so that estimates stay unbiased.
  Thinned plan_thinning(std::size_t count, std::mt19937_64& random) const;

  // For a copy of another ledger: its sites in order, and then its blocks. These return false if
  // they do not fit what is there.
  bool restore(Site site);
  bool restore(const PlacedBlock& placed);
  void restore(Address collector, Collections collections) {
    collections_[collector] = collections;
  }
  bool restore(PeakLog::Peak peak, const MemoryUsage& first, const MemoryUsage& last);

  // The sites that hold the most while not being recorded in full.
  std::vector<StackId> uncertain_holders(std::size_t count) const;

  const std::deque<Site>& sites() const { return sites_; }
  // Its place among the sites.
  std::optional<std::uint32_t> site_of(StackId stack) const {
    const auto found = site_of_.find(stack);
    return found != site_of_.end() ? std::optional(found->second) : std::nullopt;
  }
  void expect(Address block) const override { blocks_.prefetch(block); }
  std::optional<Block> heap_block_at(Address address) const { return blocks_.find(address); }
  const std::map<Address, Collections>& collections() const { return collections_; }
  const MappingTable& mappings() const { return mappings_; }
  const PeakLog& peak_log() const { return peak_log_; }
  std::size_t live_samples() const { return blocks_.size() + mappings_.size(); }
  template <typename Visit>
  void for_each_block(const Visit& visit) const {
    blocks_.for_each(visit);
    mappings_.for_each(visit);
  }
  std::uint64_t samples() const { return samples_; }
  std::size_t resizes_under_way() const { return resizing_.size(); }

 private:
  void apply(Seconds time, const Allocated& event);
  void apply(Seconds time, const Freed& event);
  void apply(Seconds time, const ResizeBegan& event);
  void apply(Seconds time, const ResizeEnded& event);
  void apply(Seconds time, const FreesMissed& event);
  void apply(Seconds time, const Collected& event);
  void apply(Seconds time, const Thinned& event);
  void apply(Seconds time, const SizeChanged& event) { peak_log_.read(time, event.usage); }
  void apply(Seconds /*time*/, const auto& /*about_something_else*/) {}

  // These keep the tables. The blocks that come out of them are still counted.
  void put(Seconds time, const PlacedBlock& placed);
  std::vector<PlacedBlock> take(Seconds time, Address address, std::uint64_t length);
  std::uint64_t length_of(const Block& block) const;

  void count_in(Seconds time, const Block& block);
  void count_out(Seconds time, const Block& block);
  void tell_peak_log(std::uint32_t site);

  std::uint64_t page_bytes_;
  std::deque<Site> sites_;
  absl::flat_hash_map<StackId, std::uint32_t> site_of_;
  BlockTable blocks_;
  MappingTable mappings_;
  std::map<Address, Collections> collections_;
  // Blocks in the middle of a realloc, by address and thread. They still count as live.
  absl::flat_hash_map<std::pair<Address, std::uint64_t>, std::vector<PlacedBlock>> resizing_;
  PeakLog peak_log_;
  std::uint64_t samples_ = 0;
};

}  // namespace heapspy
