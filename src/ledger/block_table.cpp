#include "ledger/block_table.h"

namespace heapspy {

Block BlockTable::unpack(Address address, const Packed& packed) const {
  const auto weight = weights_.empty() ? weights_.end() : weights_.find(address);
  return {packed.size, packed.site, Seconds(packed.birth),
          weight != weights_.end() ? weight->second : 1};
}

std::optional<Block> BlockTable::put(Address address, const Block& block) {
  const auto [place, is_new] = shard_of(address).try_emplace(address);
  std::optional<Block> replaced;
  if (is_new) {
    ++size_;
  } else {
    replaced = unpack(address, place->second);
    weights_.erase(address);
  }
  place->second = {block.size, block.site, static_cast<float>(block.birth.count())};
  if (block.weight != 1) weights_[address] = block.weight;
  return replaced;
}

std::optional<Block> BlockTable::find(Address address) const {
  const Shard& shard = shards_[shard_index(address)];
  const auto found = shard.find(address);
  return found != shard.end() ? std::optional(unpack(address, found->second)) : std::nullopt;
}

std::optional<Block> BlockTable::take(Address address) {
  Shard& shard = shard_of(address);
  const auto found = shard.find(address);
  if (found == shard.end()) return std::nullopt;
  const Block block = unpack(address, found->second);
  shard.erase(found);
  if (block.weight != 1) weights_.erase(address);
  --size_;
  return block;
}

}  // namespace heapspy
