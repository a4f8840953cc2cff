#include "drops/ties.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace heapspy {
namespace {

using Fate = FollowedBlocks::Fate;

bool is_live(const FollowedBlocks::Block& block) {
  return block.end == Seconds::max();
}

bool has_seen(std::span<const FollowedBlocks::Sighting> sightings, FollowedBlocks::Id id) {
  return std::ranges::count(sightings, id, &FollowedBlocks::Sighting::block) > 0;
}

}  // namespace

HitFrame::HitFrame(const BreakpointHit& hit, const FlowGraph& graph, std::uint64_t frame_bytes,
                   const MemoryReader& memory)
    : hit_(hit), memory_(memory) {
  const Registers& registers = hit.registers;
  for (unsigned number = 0; number < Registers::count; ++number) {
    if (!graph.is_on_stack({number, 0}) && number != Registers::program_counter)
      words_[{number}] = Address(registers.values.at(number));
  }
  const unsigned base =
      graph.has_frame_pointer ? Registers::frame_pointer : Registers::stack_pointer;
  const auto first = static_cast<std::int64_t>(registers.sp().value() - registers.values.at(base));
  const std::size_t size = std::min<std::size_t>(frame_bytes, hit.stack.size());
  for (std::size_t offset = 0; offset + word_size <= size; offset += word_size) {
    MachineWord word = 0;
    std::memcpy(&word, &hit.stack[offset], sizeof word);
    words_[{base, first + static_cast<std::int64_t>(offset)}] = Address(word);
  }
}

std::vector<Address> HitFrame::words_at(Address address) const {
  constexpr std::uint64_t lowest = 1 << 16;
  constexpr std::uint64_t stack_reach = 8 << 20;
  constexpr std::size_t of_variable = 4 * word_size;
  constexpr std::size_t of_block = 16 * word_size;
  if (address.value() < lowest || address.value() > address_bits ||
      address.value() % word_size != 0)
    return {};
  Bytes bytes;
  if (const std::uint64_t offset = address - hit_.registers.sp(); offset >= stack_reach) {
    bytes = memory_.read_bytes(address, of_block);
  } else if (offset < hit_.stack.size()) {
    const ByteView rest = ByteView(hit_.stack).subspan(offset);
    std::ranges::copy(rest.first(std::min(rest.size(), of_variable)), std::back_inserter(bytes));
  }
  std::vector<Address> words;
  for (std::size_t offset = 0; offset + word_size <= bytes.size(); offset += word_size) {
    MachineWord word = 0;
    std::memcpy(&word, &bytes[offset], sizeof word);
    words.emplace_back(word);
  }
  return words;
}

bool HitFrame::leads_to(Address word, const std::function<bool(Address)>& is_wanted) const {
  if (is_wanted(word)) return true;
  const std::vector<Address> first = words_at(word);
  return std::ranges::any_of(first, is_wanted) || std::ranges::any_of(first, [&](Address each) {
           return std::ranges::any_of(words_at(each), is_wanted);
         });
}

void Ties::add_to(Channel& channel, FollowedBlocks::Id id, const HitFrame& frame,
                  const FollowedBlocks& blocks) {
  constexpr std::size_t most_looked_into = 6;
  channel.sightings.push_back({id, frame.hit().time});
  std::erase_if(channel.holders, [&](const auto& each) { return !is_live(blocks[each.first]); });
  if (!is_live(blocks[id]) || channel.holders.size() >= most_looked_into) return;
  const auto is_into_it = [&](Address pointer) {
    return blocks.find(pointer, frame.hit().time) == id;
  };
  std::map<WordPlace, bool>& holders = channel.holders[id];
  for (const auto& [place, word] : frame.words()) {
    // A slot may be left over from an earlier call, so only registers are looked through.
    if (is_into_it(word) || (!place.offset && frame.leads_to(word, is_into_it)))
      holders[place] = is_into_it(word);
  }
}

void Ties::add(const HitFrame& frame, const Circumstances& known, const FollowedBlocks& blocks) {
  ++hits_;
  chance_all_older_ *= std::min(blocks.survival(known.followed_for), 0.9);
  // The same block is the newest again whenever the function has run without making one.
  if (known.newest && !has_seen(channels_[Tie::newest].sightings, *known.newest))
    add_to(channels_[Tie::newest], *known.newest, frame, blocks);
  if (known.newest && known.is_first_pass)
    add_to(channels_[Tie::first_pass], *known.newest, frame, blocks);
  for (const auto& [place, word] : frame.words()) {
    const auto id = blocks.find(word, frame.hit().time);
    // During a gap, a freed block's address may have gone to one that is not followed.
    if (!id || blocks[*id].end < frame.hit().time - known.followed_for) continue;
    if (blocks[*id].end < frame.hit().time && known.is_in_use && known.is_in_use(place)) continue;
    Channel& channel = channels_[place];
    // A block is dropped once, so code that keeps coming across it is doing something else.
    if (has_seen(channel.sightings, *id)) {
      ++channel.strays;
    } else {
      add_to(channel, *id, frame, blocks);
    }
  }
}

void Ties::add(std::optional<FollowedBlocks::Sighting> sighting) {
  ++hits_;
  chance_all_older_ = 0;
  if (!sighting) return;
  Channel& channel = channels_[Tie::newest];
  if (has_seen(channel.sightings, sighting->block)) {
    ++channel.strays;
  } else {
    channel.sightings.push_back(*sighting);
  }
}

Ties::Count Ties::count(const Channel& channel, const FollowedBlocks& blocks) {
  Count count{.against = channel.strays};
  for (const FollowedBlocks::Sighting& sighting : channel.sightings) {
    const Fate fate = blocks.fate_of(sighting.block);
    if (fate == Fate::healthy) {
      ++count.against;
      count.freed_before += blocks[sighting.block].end < sighting.time ? 1 : 0;
    } else if (fate == Fate::kept) {
      count.kept.push_back(sighting);
    } else {
      count.open += is_live(blocks[sighting.block]) ? 1 : 0;
    }
  }
  return count;
}

// Code that comes across a block has found one that has lived until then. The older that is, the
// likelier it is to be kept anyway.
bool Ties::is_beyond_chance(const Count& count, bool are_survivors, const FollowedBlocks& blocks,
                            double kept_share) {
  // A search tries some thousands of ties.
  constexpr double most_chance = 1e-5;
  constexpr Seconds delay_by_breakpoints{200e-6};
  double chance = 1;
  double expected_healthy = 0;
  for (const auto& [id, time] : count.kept) {
    const double healthy =
        (1 - kept_share) *
        (are_survivors ? blocks.survival(time - blocks[id].birth - delay_by_breakpoints) : 1);
    chance *= kept_share / (kept_share + healthy);
    expected_healthy += healthy / (kept_share + healthy);
  }
  return chance <= most_chance && static_cast<double>(count.against) * 5 <= expected_healthy &&
         expected_healthy >= static_cast<double>(count.kept.size()) * (1 - kept_share) / 2;
}

Ties::Standing Ties::standing(const FollowedBlocks& blocks, int patience, std::size_t enough_blocks,
                              bool may_lose_block) const {
  const std::uint32_t telling_hits = 2 * patience;
  std::size_t most = 0;
  std::size_t most_against = 0;
  for (const auto& [place, channel] : channels_) {
    const Count found = count(channel, blocks);
    most_against =
        std::max(most_against, found.against - (may_lose_block ? found.freed_before : 0));
    const std::size_t live = found.kept.size() + found.open;
    if (found.against * 2 <= live && found.against <= 1 + live / 5) most = std::max(most, live);
  }
  if (most >= enough_blocks) return Standing::enough;
  // Other sites' blocks may pass here too, but not without end.
  if (most > 0 && hits_ < 16 * (most + 1) * patience) return Standing::promising;
  // Hits that were about none of the blocks say nothing either way.
  return most_against < telling_hits || (chance_all_older_ > 0.02 && blocks.has_lifetimes())
             ? Standing::unseen
             : Standing::refuted;
}

bool Ties::comes_after_frees(const FollowedBlocks& blocks) const {
  std::size_t most_freed = 0;
  std::size_t most_live = 0;
  for (const auto& [place, channel] : channels_) {
    const Count found = count(channel, blocks);
    most_freed = std::max(most_freed, found.freed_before);
    most_live = std::max(most_live, found.against - channel.strays - found.freed_before);
  }
  return most_freed > 2 * most_live;
}

std::optional<Ties::Match> Ties::match(const FollowedBlocks& blocks,
                                       std::span<const Window> windows, double kept_share) const {
  constexpr double least_share = 0.5;
  std::optional<Match> best;
  for (const auto& [place, channel] : channels_) {
    const Count found = count(channel, blocks);
    const auto kept = static_cast<double>(found.kept.size());
    const auto against = static_cast<double>(found.against);
    if (found.kept.size() < 2 || against * 9 > kept ||
        (kept_share < nearly_all_kept &&
         !is_beyond_chance(found, std::holds_alternative<WordPlace>(place), blocks, kept_share)))
      continue;
    Match match{{static_cast<std::uint32_t>(kept), static_cast<std::uint32_t>(against),
                 blocks.share_seen(found.kept, windows)}};
    match.is_whole = channel.sightings.size() * 2 > hits_;
    std::map<std::pair<WordPlace, bool>, std::size_t> votes;
    for (const auto& [id, holders] : channel.holders) {
      for (const auto& each : holders) ++votes[each];
    }
    for (const auto& [holder, times] : votes) {
      if (times * 2 <= channel.holders.size()) continue;
      match.holders.insert(holder.first);
      if (holder.second) match.direct_holders.insert(holder.first);
    }
    const auto worth = [](const Match& each) {
      return std::pair(!each.holders.empty(), each.support.share);
    };
    if (match.support.share >= least_share && (!best || worth(match) > worth(*best)))
      best = std::move(match);
  }
  return best;
}

}  // namespace heapspy
