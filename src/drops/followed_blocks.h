#pragma once

#include <absl/container/btree_map.h>

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/drop_evidence.h"
#include "probe/focus.h"

namespace heapspy {

// A time in which something was being watched.
struct Window {
  Seconds start{};
  Seconds end{};
  std::optional<std::vector<std::uint64_t>> threads;  // If it was not all of them.
  bool needs_birth = false;  // Only the blocks that were made in it could be seen.
};

// The blocks of one lead, in the order of their births, and what has become of each.
class FollowedBlocks {
 public:
  using Id = std::uint32_t;
  enum class Fate : std::uint8_t { open, healthy, kept };

  struct Block {
    enum class State : std::uint8_t { live, freed, vanished, lost, reached };

    Address address;
    std::uint64_t size = 0;
    Seconds birth{};
    Seconds end = Seconds::max();
    Address sp;
    std::uint64_t thread = 0;
    std::optional<Id> earlier;  // At the same address.
    State state = State::live;
  };

  // A block, and when it was seen at some place.
  struct Sighting {
    Id block = 0;
    Seconds time{};
  };

  // `lifetime` is the mean of the healthy blocks', as far as the ledger knows it.
  explicit FollowedBlocks(Seconds lifetime)
      : horizon_(4 * lifetime + least_horizon), first_horizon_(horizon_) {}

  Id add(const FollowedBlock& block);
  // These two return the block, if one was live there. One whose free may have been missed
  // says nothing either way.
  std::optional<Id> free(Address address, Seconds time);
  std::optional<Id> lose_sight_of(Address address, Seconds time);
  // Both lists are sorted.
  void note_scan(std::span<const Address> lost, std::span<const Address> reached, Seconds started);
  // Fates are as of this moment.
  void advance(Seconds now);

  const Block& operator[](Id id) const { return blocks_.at(id); }
  std::size_t size() const { return blocks_.size(); }
  std::size_t live_count() const { return live_count_; }
  std::size_t made_in(Seconds start, Seconds end) const;
  std::vector<Address> live_addresses() const;
  // False if no block has ever been at the address. It is quick, and may be wrong when true.
  bool may_have(Address address) const { return has_had_block_[bit_of(address)]; }
  // The latest that `pointer` led into at that time, even if it had been freed.
  std::optional<Id> find(Address pointer, Seconds time) const;
  std::optional<Id> live_at(Address address) const;
  // The latest that was made in `during` on the stack that `sp` is in, and that `fits`.
  std::optional<Id> newest(Address sp, const Window& during,
                           const std::function<bool(const Block&)>& fits) const;

  DropEvidence::Basis basis() const { return basis_; }
  // Nearly all healthy blocks are freed well before this age.
  Seconds horizon() const { return horizon_; }
  Fate fate_of(Id id) const;
  std::vector<Id> with_fate(Fate fate) const;
  bool has_lifetimes() const { return sorted_lifetimes_ > 0; }
  // The share of the healthy blocks that have come to this age.
  double survival(Seconds age) const;
  // Of those whose fate is known. 1 if there are none.
  double kept_share() const;
  // How many of the kept blocks that could have been seen in the windows were.
  double share_seen(std::span<const Sighting> kept, std::span<const Window> windows) const;

 private:
  // A thread can lose its processor for some milliseconds, and its events come late as well.
  static constexpr Seconds least_horizon{0.03};

  std::size_t bit_of(Address address) const { return (address.value() >> 8) % (1 << 18); }
  std::optional<Id> end(Address address, Seconds time, Block::State state);

  std::vector<Block> blocks_;
  absl::btree_map<Address, Id> latest_;
  // A bit for each 256 bytes that a block has been in, modulo its size. Under --exact, each free
  // and each of its words is looked for.
  std::vector<bool> has_had_block_ = std::vector<bool>(1 << 18);
  std::map<std::uint64_t, std::vector<Id>> by_thread_;
  std::size_t live_count_ = 0;
  std::vector<Seconds> lifetimes_;
  std::size_t sorted_lifetimes_ = 0;
  Seconds horizon_;
  Seconds first_horizon_;
  Seconds now_{};
  DropEvidence::Basis basis_ = DropEvidence::Basis::age;
  bool are_held_sound_ = false;  // Beside lost ones, so that they count as healthy.
  bool is_age_enough_ = true;    // To call a block kept that no scan has looked at.
};

}  // namespace heapspy
