#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <optional>

#include "base/address.h"
#include "base/clock.h"

namespace heapspy {

struct Block {
  std::uint64_t size = 0;
  std::uint32_t site = 0;
  Seconds birth{};
  double weight = 1;  // How many blocks it stands for.
};

// The live sampled blocks, by address, in under 60 bytes each when they all have weight 1.
class BlockTable {
 public:
  // Returns the block that was at the address, if there was one.
  std::optional<Block> put(Address address, const Block& block);
  std::optional<Block> take(Address address);
  std::optional<Block> find(Address address) const;
  void prefetch(Address address) const { shards_[shard_index(address)].prefetch(address); }
  std::size_t size() const { return size_; }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Shard& shard : shards_) {
      for (const auto& [address, packed] : shard) visit(address, unpack(address, packed));
    }
  }

 private:
  struct Packed {
    std::uint64_t size;
    std::uint32_t site;
    float birth;
  };
  using Shard = absl::flat_hash_map<Address, Packed>;

  // Growing one shard at a time avoids holding two copies of the table, and a long stall.
  static std::size_t shard_index(Address address) {
    return address.value() * 0x9e3779b97f4a7c15 >> (64 - shard_bits);
  }
  Shard& shard_of(Address address) { return shards_[shard_index(address)]; }
  Block unpack(Address address, const Packed& packed) const;

  static constexpr int shard_bits = 8;
  std::array<Shard, 1U << shard_bits> shards_;
  absl::flat_hash_map<Address, double> weights_;  // Those other than 1.
  std::size_t size_ = 0;
};

}  // namespace heapspy
