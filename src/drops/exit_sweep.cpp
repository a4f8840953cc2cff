#include "drops/exit_sweep.h"

#include <algorithm>
#include <cmath>

namespace heapspy {
namespace {

// A tight loop runs up to four times slower while a breakpoint is in its cache line, with no hit.
constexpr double most_slowdown = 0.75;
// With this many due, a branch that half of the kept blocks take is missed once in twenty times.
constexpr int kept_to_look = 6;

// So many kept blocks in a row are beyond chance.
std::uint32_t blocks_to_confirm(double kept_share) {
  constexpr double most = 100;
  if (kept_share >= nearly_all_kept) return fewest_blocks;
  return static_cast<std::uint32_t>(
      std::clamp(std::log(1e-7) / std::log(kept_share), fewest_blocks + 1.0, most));
}

}  // namespace

ExitSweep::ExitSweep(ExitMap& map, const FollowedBlocks& blocks, DebugRegisters& registers,
                     const Process& process, const Pace& pace)
    : map_(map), blocks_(blocks), registers_(registers), process_(process), pace_(pace) {}

ExitSweep::Need ExitSweep::need_of(Address address, std::size_t more_blocks) const {
  const ExitMap::Point& point = map_.points().at(address);
  using enum Ties::Standing;
  constexpr int kept_to_confirm = 80;
  constexpr std::uint32_t most_hits = 400;
  // Code that the whole program shares, as a wrapper of malloc is, would spend every hit on others.
  constexpr std::uint32_t most_hits_per_block = 3;
  if (point.hits > (point.blocks_made + 2) * most_hits_per_block * pace_.patience &&
      !point.is_decisive && !chosen_)
    return Need::none;
  const std::uint32_t enough_blocks = blocks_to_confirm(pace_.kept_share) * pace_.patience;
  const std::uint32_t hits_of_call = 3 * pace_.patience;
  if ((chosen_ && address != chosen_) ||
      (point.is_near_tight_loop && !point.is_decisive && pace_.patience == 1))
    return Need::none;
  bool is_unseen =
      point.kind == ExitMap::Point::Kind::thrower || (point.call && point.hits < hits_of_call);
  bool is_promising = false;
  for (const std::size_t index : point.exits) {
    // Without healthy blocks, all that matters of the others is which code is run.
    if (!map_.has_contrast() && !point.is_decisive) {
      is_unseen |= !map_.exits()[index].is_taken;
      continue;
    }
    // Old blocks are likelier to be kept anyway, so a likely exit gets more than the least number.
    const bool is_likely = chosen_ || (point.is_decisive && map_.has_contrast());
    const Ties::Standing standing = map_.exits()[index].ties.standing(
        blocks_, pace_.patience,
        is_likely ? std::max(convincing_blocks, enough_blocks) : enough_blocks,
        map_.exits()[index].may_lose_block || point.is_beside_suspect);
    is_unseen |= standing == unseen;
    is_promising |= standing == promising;
  }
  const auto is_within = [&](int kept, std::uint32_t hits) {
    return point.blocks_made + more_blocks < pace_.blocks_for(kept) &&
           point.hits < hits * pace_.patience;
  };
  if (is_promising && is_within(kept_to_confirm, most_hits)) return Need::confirm;
  // Where every block causes a hit, waiting for as many would cost too much.
  const auto hits_to_look = static_cast<std::uint32_t>(
      point.is_decisive ? most_hits / 2.0
                        : std::clamp(kept_to_look / pace_.kept_share, 12.0, most_hits / 8.0));
  const bool is_costly = point.kind != ExitMap::Point::Kind::own_code && !point.is_decisive;
  return is_unseen && is_within(is_costly ? kept_to_look / 2 : kept_to_look, hits_to_look)
             ? Need::look
             : Need::none;
}

// Most exits show with the first two kept blocks, so every point gets that long before any gets
// more.
std::size_t ExitSweep::turn_length() const {
  return std::max<std::size_t>(pace_.blocks_for(2), 1);
}

// The exits that may lose a block come first, and then those of the nearer functions. Each turn
// that a point has had puts it back.
std::size_t ExitSweep::place_in_queue(const ExitMap::Point& point) const {
  constexpr std::size_t farthest = 8;
  const std::size_t turns = point.blocks_made == 0 ? 0 : 1 + point.blocks_made / turn_length();
  const ExitMap::Scope& scope = map_.scopes()[point.scope];
  const std::size_t distance =
      std::min(scope.frame ? point.scope : 2 * static_cast<std::size_t>(scope.distance), farthest);
  return (point.is_decisive || point.is_beside_suspect ? turns : distance + 4 * turns) +
         (point.is_near_tight_loop ? farthest : 0);
}

bool ExitSweep::has_looked_at(std::size_t scope, std::optional<ExitMap::NodeId> branch) const {
  return std::ranges::none_of(map_.exits(), [&](const ExitMap::Exit& exit) {
    if (exit.scope != scope || map_.points()[exit.point].is_near_tight_loop) return false;
    return branch ? exit.from == branch && need_of(exit.point) == Need::look
                  : need_of(exit.point) != Need::none;
  });
}

bool ExitSweep::has_only_long_shots() const {
  return std::ranges::none_of(map_.points(), [&](const auto& each) {
    const auto& [address, point] = each;
    const Need need = point.is_near_tight_loop ? Need::none : need_of(address);
    return need == Need::confirm || (need == Need::look && point.is_decisive);
  });
}

// Nothing shows how long the loop has run, so all of the target's time is taken to be that, until
// the kernel has ended the breakpoint.
void ExitSweep::charge_for_loops() {
  const Seconds now = registers_.now();
  const Seconds start = std::exchange(charged_until_, now);
  const Seconds time = process_.processor_time().value_or(processor_time_);
  Seconds end = start;
  for (const auto& [address, since] : armed_) {
    if (map_.points()[address].is_near_tight_loop)
      end = std::max(end, registers_.spent_at(address).value_or(now));
  }
  if (end > start)
    loop_cost_ += (time - processor_time_) * most_slowdown * ((end - start) / (now - start));
  processor_time_ = time;
}

void ExitSweep::close(Address address, Seconds end) {
  ExitMap::Point& point = map_.points()[address];
  Window window{armed_[address], std::min(end, registers_.spent_at(address).value_or(end))};
  if (!registers_.covers_all()) {
    window.threads.emplace();
    for (const auto& [thread, pointer] : map_.threads()) {
      if (registers_.covers(thread)) window.threads->push_back(pointer);
    }
  }
  if (window.end > window.start) {
    point.blocks_made += blocks_.made_in(window.start, window.end);
    point.windows.push_back(std::move(window));
  }
  registers_.disarm(address);
  armed_.erase(address);
}

DebugRegisters::Request ExitSweep::request_for(Address address, const ExitMap::Point& point,
                                               Need need, Seconds credit) const {
  const bool is_thrower = point.kind == ExitMap::Point::Kind::thrower;
  // Most points are on the usual path, and their first few hits show that.
  const double wanted = std::clamp(
      point.hits * 2.0, 2.0,
      need == Need::look || chosen_ || point.kind == ExitMap::Point::Kind::branch ? 12.0 : 6.0);
  const auto threads = static_cast<double>(map_.threads().empty() ? registers_.busy_threads()
                                                                  : map_.threads().size());
  const double affordable = credit / registers_.cost_of_hit() / DebugRegisters::most_armed;
  return {.address = address,
          .most_hits = static_cast<std::uint32_t>(
              std::ceil(std::max(2.0, std::min(wanted, affordable)) / threads)),
          .stack_bytes = is_thrower ? 8192U : point.frame_bytes};
}

void ExitSweep::arm_next(Seconds credit) {
  constexpr Seconds shortest_turn{0.005};
  const bool can_afford_loops =
      shortest_turn * registers_.load() * most_slowdown < pace_.most_credit;
  std::vector<std::pair<std::size_t, Address>> due;
  for (const auto& [address, point] : map_.points()) {
    const Need need = need_of(address);
    if (need != Need::none && !armed_.contains(address) &&
        (!point.is_near_tight_loop || can_afford_loops))
      due.emplace_back(need == Need::confirm ? 0 : 1 + place_in_queue(point), address);
  }
  is_done_ = due.empty() && armed_.empty() && waiting_hits_.empty();
  std::ranges::sort(due);
  for (const auto& [place, address] : due) {
    // Its hits have yet to be looked at.
    if (std::ranges::count(waiting_hits_, address, &BreakpointHit::address) > 0) continue;
    const Need need = place != 0 ? Need::look : Need::confirm;
    if (!registers_.arm(request_for(address, map_.points()[address], need, credit))) break;
    armed_[address] = map_.points()[address].armed_at = registers_.now();
  }
  // A debugger may have all of some thread's registers.
  constexpr int most_failures = 500;
  failures_ = armed_.empty() ? failures_ + 1 : 0;
  is_done_ |= failures_ > most_failures || !registers_.obstacle().empty();
}

void ExitSweep::step(const Window& followed, Seconds credit) {
  for (const BreakpointHit& hit : waiting_hits_) map_.note(hit, waiting_since_);
  waiting_hits_ = registers_.take_hits();
  waiting_since_ = followed.start;
  const bool goes_on = credit > Seconds::zero();
  if (!goes_on)
    std::erase_if(waiting_hits_, [&](const BreakpointHit& hit) { return hit.time > followed.end; });
  charge_for_loops();
  const bool chooses_threads = goes_on && next_choice_.passed();
  for (const auto& [address, since] : std::map(armed_)) {
    const std::size_t made = blocks_.made_in(since, followed.end);
    const Need need = need_of(address, made);
    // A glance shows whether a point is on the usual path, and so which others can be reached.
    constexpr std::size_t glance = 4;
    const bool has_had_turn =
        need == Need::look &&
        made >= (map_.points()[address].blocks_made == 0 ? glance : turn_length());
    if (!goes_on || chooses_threads || registers_.spent_at(address) || need == Need::none ||
        has_had_turn)
      close(address, followed.end);
  }
  if (chooses_threads) {
    registers_.choose_threads();
    next_choice_ = Deadline(Seconds(0.5));
  }
  if (goes_on) arm_next(credit);
}

}  // namespace heapspy
