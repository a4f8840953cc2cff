#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>

#include "base/address.h"
#include "probe/jump/countdowns.h"

namespace heapspy {

// Spends the budget by bytes while a process grows quickly. An even share for each context would
// give a burst of hundreds of megabytes a handful of samples. Contexts whose samples are nearly all
// freed again are no part of the rise, and go back to their even share.
class Surge {
 public:
  explicit Surge(Countdowns countdowns) : countdowns_(countdowns) {}

  // See Probe::follow_surge.
  void follow(std::optional<std::uint64_t> bytes);
  void note_birth(std::uint32_t context, Address block);
  // The sample was of the allocator's own work, such as the mremap inside a realloc.
  void note_wasted(std::uint32_t context) const;
  void note_free(Address block);

 private:
  struct Fates {
    std::uint32_t born = 0;
    std::uint32_t freed = 0;
  };

  Countdowns countdowns_;
  absl::flat_hash_map<Address, std::uint32_t> context_of_;
  absl::flat_hash_map<std::uint32_t, Fates> fates_;
};

}  // namespace heapspy
