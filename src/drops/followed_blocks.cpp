#include "drops/followed_blocks.h"

#include <algorithm>
#include <set>

namespace heapspy {
namespace {

const Window* window_at(std::span<const Window> windows, const FollowedBlocks::Block& block,
                        Seconds time) {
  const auto window = std::ranges::lower_bound(windows, time, {}, &Window::end);
  const bool is_inside =
      window != windows.end() && window->start <= time &&
      (!window->threads || std::ranges::count(*window->threads, block.thread) > 0);
  return is_inside ? &*window : nullptr;
}

}  // namespace

using State = FollowedBlocks::Block::State;

FollowedBlocks::Id FollowedBlocks::add(const FollowedBlock& block) {
  lose_sight_of(block.address, block.time);
  const auto id = static_cast<Id>(blocks_.size());
  const auto [place, is_new] = latest_.try_emplace(block.address, id);
  blocks_.push_back({block.address, block.size, block.time, Seconds::max(), block.sp, block.thread,
                     is_new ? std::nullopt : std::optional(std::exchange(place->second, id))});
  constexpr std::uint64_t granule = 256;
  for (std::uint64_t offset = 0;
       offset < std::min<std::uint64_t>(block.size, granule << 18) + granule; offset += granule)
    has_had_block_[bit_of(block.address + offset)] = true;
  by_thread_[block.thread].push_back(id);
  ++live_count_;
  return id;
}

std::optional<FollowedBlocks::Id> FollowedBlocks::live_at(Address address) const {
  if (!may_have(address)) return std::nullopt;
  const auto found = latest_.find(address);
  return found != latest_.end() && blocks_[found->second].end == Seconds::max()
             ? std::optional(found->second)
             : std::nullopt;
}

std::optional<FollowedBlocks::Id> FollowedBlocks::end(Address address, Seconds time, State state) {
  const auto id = live_at(address);
  if (!id) return std::nullopt;
  blocks_[*id].end = time;
  blocks_[*id].state = state;
  --live_count_;
  return id;
}

std::optional<FollowedBlocks::Id> FollowedBlocks::free(Address address, Seconds time) {
  const auto id = end(address, time, State::freed);
  if (id) lifetimes_.push_back(time - blocks_[*id].birth);
  return id;
}

std::optional<FollowedBlocks::Id> FollowedBlocks::lose_sight_of(Address address, Seconds time) {
  return end(address, time, State::vanished);
}

void FollowedBlocks::note_scan(std::span<const Address> lost, std::span<const Address> reached,
                               Seconds started) {
  std::size_t lost_count = 0;
  std::size_t held_count = 0;
  for (Block& block : blocks_) {
    if (block.end != Seconds::max() || block.birth > started) continue;
    if (std::ranges::binary_search(lost, block.address)) {
      block.state = State::lost;
      ++lost_count;
    } else if (std::ranges::binary_search(reached, block.address) &&
               started - block.birth > horizon_) {
      block.state = State::reached;
      ++held_count;
    }
  }
  if (lost_count + held_count == 0) return;
  constexpr std::size_t few = 3;
  basis_ = lost_count >= std::min(few, held_count + 1) ? DropEvidence::Basis::lost
                                                       : DropEvidence::Basis::held;
  // A stale word can keep a chain of lost blocks in reach, but seldom this many.
  are_held_sound_ = held_count * 2 > lost_count;
  is_age_enough_ = basis_ == DropEvidence::Basis::held || held_count * 10 <= lost_count;
}

void FollowedBlocks::advance(Seconds now) {
  now_ = now;
  if (lifetimes_.size() <= sorted_lifetimes_ + sorted_lifetimes_ / 8) return;
  sorted_lifetimes_ = lifetimes_.size();
  std::ranges::sort(lifetimes_);
  const auto nearly_all = lifetimes_.begin() + std::ssize(lifetimes_) * 99 / 100;
  // The longest lives have not ended yet, so the first estimate stays a lower bound.
  horizon_ = std::max(2 * *nearly_all + least_horizon, first_horizon_);
}

double FollowedBlocks::survival(Seconds age) const {
  const auto sorted = std::span(lifetimes_).first(sorted_lifetimes_);
  const auto longer = sorted.end() - std::ranges::lower_bound(sorted, age);
  return sorted.empty() ? 1 : static_cast<double>(longer) / static_cast<double>(sorted.size());
}

// Threads' events may be a few microseconds out of order, which makes no odds here.
std::size_t FollowedBlocks::made_in(Seconds start, Seconds end) const {
  const auto made_by = [&](Seconds time) {
    return std::ranges::partition_point(blocks_,
                                        [&](const Block& block) { return block.birth < time; });
  };
  return std::max<std::ptrdiff_t>(made_by(end) - made_by(start), 0);
}

std::vector<Address> FollowedBlocks::live_addresses() const {
  std::vector<Address> addresses;
  for (const Block& block : blocks_) {
    if (block.end == Seconds::max()) addresses.push_back(block.address);
  }
  return addresses;
}

std::optional<FollowedBlocks::Id> FollowedBlocks::find(Address pointer, Seconds time) const {
  if (!may_have(pointer)) return std::nullopt;
  auto after = latest_.upper_bound(pointer);
  if (after == latest_.begin()) return std::nullopt;
  std::optional<Id> id = (--after)->second;
  while (id && blocks_[*id].birth > time) id = blocks_[*id].earlier;
  return id && pointer - blocks_[*id].address < std::max<std::uint64_t>(blocks_[*id].size, 1)
             ? id
             : std::nullopt;
}

std::optional<FollowedBlocks::Id> FollowedBlocks::newest(
    Address sp, const Window& during, const std::function<bool(const Block&)>& fits) const {
  constexpr std::ptrdiff_t most_looked_at = 64;
  std::uint64_t nearest = 256 << 10;
  std::span<const Id> made;
  for (const auto& [thread, ids] : by_thread_) {
    const auto end =
        std::ranges::upper_bound(ids, during.end, {}, [&](Id id) { return blocks_[id].birth; });
    if (end == ids.begin()) continue;
    const Address its_sp = blocks_[*std::prev(end)].sp;
    if (const std::uint64_t distance = std::min(its_sp - sp, sp - its_sp); distance < nearest) {
      nearest = distance;
      made = {end - std::min(most_looked_at, end - ids.begin()), end};
    }
  }
  const auto found =
      std::find_if(made.rbegin(), made.rend(), [&](Id id) { return fits(blocks_[id]); });
  return found != made.rend() && blocks_[*found].birth >= during.start ? std::optional(*found)
                                                                       : std::nullopt;
}

FollowedBlocks::Fate FollowedBlocks::fate_of(Id id) const {
  const Block& block = blocks_[id];
  switch (block.state) {
    case State::freed:
      return Fate::healthy;
    case State::lost:
      return basis_ == DropEvidence::Basis::lost ? Fate::kept : Fate::open;
    case State::reached:
      return basis_ == DropEvidence::Basis::held ? Fate::kept
             : are_held_sound_                   ? Fate::healthy
                                                 : Fate::open;
    case State::live:
      return is_age_enough_ && now_ - block.birth > horizon_ ? Fate::kept : Fate::open;
    case State::vanished:
      break;
  }
  return Fate::open;
}

std::vector<FollowedBlocks::Id> FollowedBlocks::with_fate(Fate fate) const {
  std::vector<Id> ids;
  for (Id id = 0; id < blocks_.size(); ++id) {
    if (fate_of(id) == fate) ids.push_back(id);
  }
  return ids;
}

double FollowedBlocks::kept_share() const {
  const auto kept = static_cast<double>(with_fate(Fate::kept).size());
  const auto healthy = static_cast<double>(with_fate(Fate::healthy).size());
  return healthy > 0 ? kept / (kept + healthy) : 1;
}

// A block could have been seen if it came to the usual age of those that were inside a window.
// One exit may drop several blocks that were made in a row, and shows only one of them. So if
// nearly every run of kept blocks has one that was seen, the share is that of the runs.
double FollowedBlocks::share_seen(std::span<const Sighting> kept,
                                  std::span<const Window> windows) const {
  std::set<Id> seen;
  std::vector<Seconds> ages;
  for (const auto& [id, time] : kept) {
    if (window_at(windows, blocks_[id], time) != nullptr && seen.insert(id).second)
      ages.push_back(time - blocks_[id].birth);
  }
  if (ages.empty()) return 0;
  std::ranges::sort(ages);
  // Where a block has to be made in the window too, the ages that were seen are cut short. The
  // healthy blocks then say how likely it was to come to its end in time.
  const auto exposure_of = [&](const Block& block) -> double {
    if (!windows.front().needs_birth)
      return window_at(windows, block, block.birth + ages[ages.size() / 2]) != nullptr ? 1 : 0;
    const Window* const window = window_at(windows, block, block.birth);
    if (window == nullptr) return 0;
    const Seconds left = window->end - block.birth;
    return left >= 2 * ages.back() ? 1 : 1 - survival(left);
  };
  double exposed = 0;
  double in_seen_runs = 0;
  for (const auto& [thread, ids] : by_thread_) {
    double run = 0;
    bool is_seen = false;
    for (const Id id : ids) {
      const Fate fate = fate_of(id);
      if (fate == Fate::healthy) {
        run = 0;
        is_seen = false;
      }
      if (fate != Fate::kept) continue;
      const double exposure = exposure_of(blocks_[id]);
      exposed += exposure;
      run += exposure;
      is_seen |= seen.contains(id);
      if (is_seen) in_seen_runs += std::exchange(run, 0);
    }
  }
  constexpr double nearly_all = 0.9;
  const double of_runs = in_seen_runs / std::max(exposed, 1.0);
  const double of_blocks = static_cast<double>(seen.size()) / std::max(exposed, 1.0);
  return std::min(1.0, of_runs >= nearly_all ? std::max(of_runs, of_blocks) : of_blocks);
}

}  // namespace heapspy
