#include "drops/freed_owners.h"

#include <algorithm>
#include <cstring>
#include <tuple>

namespace heapspy {

void FreedOwners::note(const ExaminedBlock& owner, std::uint64_t size, BlockStarts* starts,
                       FindBlock find_block) {
  constexpr std::size_t most_frees = 1 << 16;
  constexpr std::size_t most_claims = 4;
  size = owner.size != 0 ? owner.size : size;
  std::vector<MachineWord>& words = words_;
  words.resize((size != 0 ? std::min<std::size_t>(size, owner.words.size()) : owner.words.size()) /
               word_size);
  std::copy_n(owner.words.data(), words.size() * word_size,
              reinterpret_cast<std::uint8_t*>(words.data()));
  std::optional<std::uint32_t> free;
  const auto find_free = [&] {
    const std::span<const Address> frames = owner.callers();
    std::vector<Address>& stack = stack_;
    stack.assign(frames.begin(), frames.end());
    if (frees_.size() >= most_frees && !free_numbers_.contains(stack)) return;
    const auto [place, is_new] = free_numbers_.try_emplace(stack, frees_.size());
    if (is_new) frees_.push_back({stack, Address(words.front())});
    free = place->second;
    frees_[*free].size = std::max(frees_[*free].size, size);
  };
  // Past a short block's end lies its neighbour, so even a free that has no claim has to give its
  // size.
  if (owner.size == 0 && size != 0 && !words.empty()) find_free();
  const auto may_be_pointer = [](MachineWord word) {
    constexpr MachineWord lowest = 1 << 16;
    return word >= lowest && word <= address_bits && word % word_size == 0;
  };
  const auto pointers = std::ranges::find_if_not(words, may_be_pointer) - words.begin();
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (starts != nullptr && !starts->start_near(Address(words[index]))) continue;
    const Address block = find_block(Address(words[index]));
    if (!block || block == owner.address) continue;
    if (!free) find_free();
    if (!free) return;
    const Claim claim{{*free, static_cast<std::uint32_t>(index * word_size)},
                      owner.address,
                      owner.time,
                      owner.function,
                      std::cmp_less_equal(index, pointers)};
    auto& claims = claims_[block];
    // Blocks do not overlap, so a word belongs to the one that starts nearest before it.
    const auto same_word = std::ranges::find_if(claims, [&](const Claim& other) {
      return other.owner + other.place.offset == claim.owner + claim.place.offset;
    });
    if (same_word != claims.end()) {
      same_word->is_repeated |=
          claim.place == same_word->place && same_word->function == claim.function;
      if (claim.place.offset < same_word->place.offset) *same_word = claim;
      continue;
    }
    if (claims.size() == most_claims) claims.erase(claims.begin());
    claims.push_back(claim);
  }
}

void FreedOwners::note_free(Address block, Group group) {
  const auto entry = claims_.extract(block);
  if (!entry) return;
  for (const Claim& claim : entry.mapped()) ++healthy_[{claim.place, group}];
}

std::vector<Address> FreedOwners::blocks() const {
  std::vector<Address> blocks;
  blocks.reserve(claims_.size());
  for (const auto& [block, claims] : claims_) blocks.push_back(block);
  return blocks;
}

// One destructor has many callers, and one wrapper of free serves many destructors. So frees are
// grouped by their first frame, their first two, and so on, and each grouping is tried.
class FreedOwners::Explainer {
 public:
  Explainer(const FreedOwners& owners, TailCalls& tail_calls, ProgramCode& code)
      : owners_(owners), tail_calls_(tail_calls), code_(code) {}

  void add_kept(AddressRange range, bool has_contrast) {
    const Address block = range.start;
    const auto found = owners_.claims_.find(block);
    if (found == owners_.claims_.end()) return;
    for (const Claim& claim : found->second) {
      const Free& free = owners_.frees_[claim.place.free];
      if ((free.size != 0 && claim.place.offset >= free.size) ||
          (!has_contrast && is_mere_reference(range, claim, found->second)))
        continue;
      for (const Key& key : keys_of(claim.place)) {
        Tally& tally = tallies_[key];
        if (!tally.kept.empty() && tally.kept.back().first == block) continue;
        tally.kept.emplace_back(block, claim.time);
        tally.last += claim.owner == found->second.back().owner ? 1 : 0;
        tally.in_arrays += claim.is_in_array ? 1 : 0;
        tally.place = claim.place;
      }
    }
  }

  // Without contrast, other groups' blocks show whether that field owns what it points to.
  void add_healthy(Group group, bool has_contrast) {
    std::set<std::uint32_t> offsets;
    bool has_array = false;
    for (const auto& [key, tally] : tallies_) {
      has_array |= !key.offset;
      if (key.offset) offsets.insert(*key.offset);
    }
    std::map<Place, std::uint32_t> freed_by_place;
    for (const auto& [key, count] : owners_.healthy_) {
      if ((key.second == group || !has_contrast) &&
          (has_array || offsets.contains(key.first.offset)))
        freed_by_place[key.first] += count;
    }
    for (const auto& [place, freed] : freed_by_place) {
      for (const Key& key : keys_of(place)) {
        if (const auto found = tallies_.find(key); found != tallies_.end())
          found->second.freed += freed;
      }
    }
  }

  std::optional<Explanation> choose() {
    std::erase_if(tallies_,
                  [](const auto& each) { return each.second.freed * 9 > each.second.kept.size(); });
    std::size_t most = 0;
    for (const auto& [key, tally] : tallies_) most = std::max(most, tally.kept.size());
    // Of those that explain nearly as much as any, the most exact.
    std::erase_if(tallies_,
                  [&](const auto& each) { return each.second.kept.size() * 5 < most * 4; });
    const auto best = std::ranges::max_element(tallies_, {}, [](const auto& each) {
      const auto& [key, tally] = each;
      return std::tuple(tally.last * 2 > tally.kept.size(), key.offset.has_value(),
                        key.stack.size(), tally.kept.size(), -std::int64_t{key.offset.value_or(0)});
    });
    if (best == tallies_.end()) return std::nullopt;
    const auto& [key, tally] = *best;
    const auto& frames = frames_of(tally.place.free);
    return Explanation{
        .owner = {.stack = code_.locate(key.stack),
                  .offset = key.offset,
                  .size = owners_.frees_[tally.place.free].size,
                  .guessed_frames = static_cast<std::uint32_t>(
                      std::ranges::count_if(frames, &TailCalls::Frame::is_guessed)),
                  .support = {static_cast<std::uint32_t>(tally.kept.size()), tally.freed},
                  .may_be_leftover = tally.in_arrays * 10 < tally.kept.size() * 9},
        .blocks = tally.kept,
        .stack = key.stack};
  }

 private:
  struct Key {
    std::vector<Address> stack;
    std::optional<std::uint32_t> offset;

    auto operator<=>(const Key&) const = default;
  };
  struct Tally {
    std::vector<std::pair<Address, Seconds>> kept;
    std::size_t last = 0;  // For so many of them, no later free has had the pointer.
    std::size_t in_arrays = 0;
    std::uint32_t freed = 0;
    Place place;  // An example.
  };

  const std::vector<TailCalls::Frame>& frames_of(std::uint32_t free) {
    const auto [place, is_new] = frames_.try_emplace(free);
    if (is_new)
      place->second =
          tail_calls_.complete(owners_.frees_[free].stack, owners_.frees_[free].first_word);
    return place->second;
  }

  std::vector<Key> keys_of(const Place& place) {
    std::vector<Key> keys;
    std::vector<Address> stack;
    for (const TailCalls::Frame& frame : frames_of(place.free)) {
      stack.push_back(frame.address);
      if (!code_.is_programs_own(frame.address)) continue;
      keys.push_back({stack, place.offset});
      if (owners_.frees_[place.free].size != 0) keys.push_back({stack, std::nullopt});
    }
    return keys;
  }

  // A block has one owner, but any number of children may point to their parent, which then
  // points to them too.
  bool is_mere_reference(AddressRange block, const Claim& claim, std::span<const Claim> all) const {
    constexpr std::uint64_t most_read = 512;
    const Bytes bytes =
        code_.target().process.read_bytes(block.start, std::min(block.size(), most_read));
    return claim.is_repeated ||
           !std::ranges::search(bytes, bytes_of(static_cast<MachineWord>(claim.owner.value())))
                .empty() ||
           std::ranges::any_of(all, [&](const Claim& other) {
             return other.owner != claim.owner && other.place.offset == claim.place.offset &&
                    owners_.frees_[other.place.free].stack.front() ==
                        owners_.frees_[claim.place.free].stack.front();
           });
  }

  const FreedOwners& owners_;
  TailCalls& tail_calls_;
  ProgramCode& code_;
  std::map<std::uint32_t, std::vector<TailCalls::Frame>> frames_;
  std::map<Key, Tally> tallies_;
};

std::optional<FreedOwners::Explanation> FreedOwners::explain(std::span<const AddressRange> kept,
                                                             Group group, bool has_contrast,
                                                             TailCalls& tail_calls,
                                                             ProgramCode& code) const {
  Explainer explainer(*this, tail_calls, code);
  for (const AddressRange block : kept) explainer.add_kept(block, has_contrast);
  explainer.add_healthy(group, has_contrast);
  return explainer.choose();
}

}  // namespace heapspy
