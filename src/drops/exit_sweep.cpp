#include "drops/exit_sweep.h"

#include <algorithm>
#include <tuple>

namespace heapspy {
namespace {

// A tight loop runs up to four times slower while a breakpoint is in its cache line, with no hit.
constexpr double most_slowdown = 0.75;
constexpr Seconds shortest_turn{0.005};

}  // namespace

ExitSweep::Need ExitSweep::need_of(const ExitMap::Point& point, Seconds armed_for) const {
  using enum Ties::Standing;
  // With this many due, a branch that all kept blocks take is missed once in fifty times.
  constexpr int kept_to_look = 4;
  constexpr int kept_to_confirm = 80;
  constexpr std::uint32_t hits_of_call = 8;
  constexpr std::uint32_t most_hits = 400;
  bool is_unseen = point.kind == ExitMap::Point::Kind::thrower || (point.call && point.hits < hits_of_call);
  bool is_promising = false;
  for (const std::size_t index : point.exits) {
    const Ties::Standing standing = map_.exits()[index].ties.standing(blocks_, pace_.patience);
    is_unseen |= standing == unseen;
    is_promising |= standing == promising;
  }
  const auto is_within = [&](int kept, std::uint32_t hits) {
    return point.watched + armed_for < pace_.between_kept * kept * pace_.patience && point.hits < hits * pace_.patience;
  };
  if (is_promising && is_within(kept_to_confirm, most_hits)) return Need::confirm;
  return is_unseen && is_within(kept_to_look, most_hits / 4) ? Need::look : Need::none;
}

void ExitSweep::measure_load(Seconds now) {
  const auto time = process_.processor_time();
  const Seconds used = time && processor_time_ ? *time - *processor_time_ : now - last_step_;
  if (std::ranges::any_of(armed_, [&](const auto& each) { return map_.points()[each.first].is_near_tight_loop; }))
    loop_cost_ += used * most_slowdown;
  if (processor_time_ && now > last_step_) load_ += (used / (now - last_step_) - load_) / 8;
  processor_time_ = time;
  last_step_ = now;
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
    point.watched += window.end - window.start;
    point.windows.push_back(std::move(window));
  }
  registers_.disarm(address);
  armed_.erase(address);
}

DebugRegisters::Request ExitSweep::request_for(Address address, const ExitMap::Point& point,
                                               Need need, Seconds credit) const {
  const bool is_thrower = point.kind == ExitMap::Point::Kind::thrower;
  // Most points are on the usual path, and their first few hits show that.
  const double wanted = need == Need::look && point.hits == 0 ? 4 : is_thrower ? 12 : 24;
  const auto threads = static_cast<double>(std::max<std::size_t>(map_.threads().size(), 1));
  const double affordable = credit / registers_.cost_of_hit() / DebugRegisters::most_armed;
  return {.address = address,
          .most_hits = static_cast<std::uint32_t>(std::max(2.0, std::min(wanted, affordable) / threads)),
          .stack_bytes = is_thrower ? 8192U : 512U};
}

void ExitSweep::arm_next(Seconds credit) {
  std::vector<std::tuple<bool, std::size_t, Seconds, Address>> due;
  for (const auto& [address, point] : map_.points()) {
    const Need need = need_of(point);
    if (need != Need::none && !armed_.contains(address) &&
        (!point.is_near_tight_loop || shortest_turn * load_ * most_slowdown < pace_.most_credit))
      due.emplace_back(need != Need::confirm, point.scope, point.watched, address);
  }
  is_done_ = due.empty() && armed_.empty() && waiting_hits_.empty();
  std::ranges::sort(due);
  for (const auto& [is_first_look, scope, watched, address] : due) {
    // Its hits have yet to be looked at.
    if (std::ranges::count(waiting_hits_, address, &BreakpointHit::address) > 0) continue;
    const Need need = is_first_look ? Need::look : Need::confirm;
    if (!registers_.arm(request_for(address, map_.points()[address], need, credit))) break;
    armed_[address] = registers_.now();
  }
  // A debugger may have all of some thread's registers.
  constexpr int most_failures = 200;
  failures_ = armed_.empty() ? failures_ + 1 : 0;
  is_done_ |= failures_ > most_failures || !registers_.obstacle().empty();
}

void ExitSweep::step(const Window& followed, Seconds credit) {
  for (const BreakpointHit& hit : waiting_hits_) map_.note(hit, waiting_since_);
  waiting_hits_ = registers_.take_hits();
  waiting_since_ = followed.start;
  const bool goes_on = credit > Seconds::zero();
  if (!goes_on) std::erase_if(waiting_hits_, [&](const BreakpointHit& hit) { return hit.time > followed.end; });
  measure_load(registers_.now());
  const bool chooses_threads = goes_on && next_choice_.passed();
  for (const auto& [address, since] : std::map(armed_)) {
    if (!goes_on || chooses_threads || registers_.spent_at(address) || need_of(map_.points()[address], followed.end - since) == Need::none)
      close(address, followed.end);
  }
  if (chooses_threads) {
    registers_.choose_threads();
    next_choice_ = Deadline(Seconds(0.5));
  }
  if (goes_on) arm_next(credit);
}

}  // namespace heapspy
