#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ledger/block_table.h"

namespace heapspy {

struct PlacedBlock {
  Address address;
  Block block;
};

// The live sampled mappings. Unlike a heap block, one can be given back in part.
class MappingTable {
 public:
  struct Cut {
    std::vector<Block> before;         // The mappings that the range touched,
    std::vector<Block> kept;           // which are now these,
    std::vector<PlacedBlock> removed;  // and these, which are out of the table.
  };

  // The range must have been cut first.
  void put(Address address, const Block& block) { mappings_[address] = block; }
  Cut cut(AddressRange range);
  std::optional<Block> find(Address start) const {
    const auto found = mappings_.find(start);
    return found != mappings_.end() ? std::optional(found->second) : std::nullopt;
  }
  std::size_t size() const { return mappings_.size(); }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [address, block] : mappings_) visit(address, block);
  }

 private:
  std::map<Address, Block> mappings_;
};

}  // namespace heapspy
