#pragma once

#include <array>
#include <map>
#include <optional>

#include "ledger/ledger.h"
#include "ledger/size_table.h"

namespace heapspy {

// Follows blocks to their end. It has to see each event just before the ledger does.
class Lifetimes final : public EventSink {
 public:
  struct Ending {
    double blocks = 0;
    double total_seconds = 0;
  };
  // By the stack of the free, which is empty if it is not known or there were too many.
  using Endings = std::map<std::optional<StackId>, Ending>;

  struct Misuse {
    bool is_resize = false;
    StackId allocated_at{};
    StackId freed_at{};
    StackId stack{};

    auto operator<=>(const Misuse&) const = default;
  };

  struct Config {
    bool follows_every_free = false;  // Otherwise only those that come with a stack.
    bool finds_misuse = false;        // It can be told from reuse only if every allocation is seen.
  };

  Lifetimes(const Ledger& ledger, Config config) : ledger_(ledger), config_(config) {}

  void accept(Seconds time, const Event& event) override;

  const SizeTable& sizes() const { return sizes_; }
  const std::map<std::uint32_t, Endings>& endings_by_site() const { return endings_; }
  const std::map<Misuse, std::uint64_t>& misuses() const { return misuses_; }

 private:
  struct Grave {
    StackId allocated_at;
    StackId freed_at;
  };

  std::optional<Block> begin_release(Address address, const FreeingCall& call, bool is_resize);
  void end_life(Seconds time, const Block& block, const FreeingCall& call);
  void forget_grave(Address address);

  const Ledger& ledger_;
  Config config_;
  SizeTable sizes_;
  std::map<std::uint32_t, Endings> endings_;
  absl::flat_hash_map<std::pair<Address, std::uint64_t>, std::pair<Block, FreeingCall>> resizing_;
  // Addresses that were freed and not handed out again: the latest, and those before.
  std::array<absl::flat_hash_map<Address, Grave>, 2> graves_;
  std::map<Misuse, std::uint64_t> misuses_;
};

}  // namespace heapspy
