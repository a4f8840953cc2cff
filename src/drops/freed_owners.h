#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/drop_evidence.h"
#include "drops/block_starts.h"
#include "drops/tail_calls.h"
#include "probe/focus.h"

namespace heapspy {

// For each block of interest, the blocks that were freed while they pointed to it. Blocks come in
// groups, such as sites, and each group is explained by itself.
class FreedOwners {
 public:
  using Group = std::uint32_t;
  // The start of the live block of interest that a word points to, or null.
  using FindBlock = absl::FunctionRef<Address(Address word)>;

  struct Explanation {
    DropEvidence::Owner owner;                        // Without a share.
    std::vector<std::pair<Address, Seconds>> blocks;  // With the times of their owners' frees.
    std::vector<Address> stack;
  };

  // `size` is the owner's, if the stub does not know it and the ledger does. With `starts`, only
  // the words that lead near those count.
  void note(const ExaminedBlock& owner, std::uint64_t size, BlockStarts* starts,
            FindBlock find_block);
  void note_free(Address block, Group group);
  void forget(Address block) { claims_.erase(block); }
  bool knows(Address block) const { return claims_.contains(block); }
  std::vector<Address> blocks() const;

  // The free and the field that most of these blocks have in common, and hardly any freed block of
  // the group had. Without `has_contrast` the group has too few freed blocks to tell an owner from
  // any other block with a pointer, so more is asked.
  std::optional<Explanation> explain(std::span<const AddressRange> kept, Group group,
                                     bool has_contrast, TailCalls& tail_calls,
                                     ProgramCode& code) const;

 private:
  struct Free {
    std::vector<Address> stack;
    Address first_word;
    std::uint64_t size = 0;  // The largest that is known.
  };
  struct Place {
    std::uint32_t free = 0;
    std::uint32_t offset = 0;

    auto operator<=>(const Place&) const = default;
    template <typename Hasher>
    friend Hasher AbslHashValue(Hasher hasher, const Place& place) {
      return Hasher::combine(std::move(hasher), place.free, place.offset);
    }
  };
  struct Claim {
    Place place;
    Address owner;
    Seconds time{};
    FunctionId function{};     // One hooked function may pass a block on to another.
    bool is_in_array = false;  // Nothing but pointers comes before it.
    bool is_repeated = false;  // By a later block at the same address.
  };
  class Explainer;

  std::vector<Free> frees_;
  absl::flat_hash_map<std::vector<Address>, std::uint32_t> free_numbers_;
  absl::flat_hash_map<Address, absl::InlinedVector<Claim, 1>> claims_;  // The latest last.
  absl::flat_hash_map<std::pair<Place, Group>, std::uint32_t> healthy_;
  // Only to spare `note` its allocations.
  std::vector<MachineWord> words_;
  std::vector<Address> stack_;
};

}  // namespace heapspy
