#include "probe/jump/stub_focus.h"

#include <algorithm>
#include <atomic>

#include "probe/jump/stack_trie.h"
#include "probe/stub/following.h"

namespace heapspy {

static_assert(Focus::most_calls == stub::Focus::most_frames);

StubFocus::StubFocus(const ProbeContext& context, stub::Shared& shared, const TickClock& clock)
    : context_(context), focus_(shared.focus), countdowns_(shared), clock_(clock) {
  focus_.follows_everything = focus_.examines_frees = context.sampling.examines_every_free ? 1 : 0;
  announce_hooks();
}

void StubFocus::announce_hooks() {
  for (const Hook& hook : context_.hooks.all())
    focus_.readings.at(raw(context_.hooks.id_of(hook))) = hook.block_reading;
}

std::size_t StubFocus::aim(std::span<const Address> calls) {
  stub::store(focus_.depth, 0);
  stub::store(focus_.version, ++version_);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (std::uint64_t& owner : focus_.owners) stub::store(owner, 0);
  std::size_t depth = 0;
  for (bool goes_on = true; goes_on && depth < std::min(calls.size(), most_calls); ++depth) {
    const std::optional<Rule> rule = context_.target.unwinder.simple_rule_at(calls[depth]);
    goes_on = rule.has_value();
    focus_.frames.at(depth) = {calls[depth].value() + 1, frame_rule_of(rule.value_or(Rule{}))};
  }
  stub::store(focus_.depth, depth);
  return depth;
}

// While the focus had no time, its contexts went back to counting down.
void StubFocus::wake_contexts() const {
  const std::uint8_t tag = stub::Focus::tag(version_);
  countdowns_.for_each_lane([&](const stub::Lane& lane, std::uint32_t first) {
    for (std::uint32_t context = 0; context < stub::Lane::contexts; ++context) {
      if (stub::load(lane.focus_tags.at(context)) == tag)
        countdowns_.set_level(first + context, countdowns_.level(first + context));
    }
  });
}

void StubFocus::allow(const Allowance& allowance) {
  const bool had_stopped = !stub::has_time_left(focus_);
  const auto ticks =
      static_cast<std::uint64_t>(std::max(0.0, allowance.time.count()) * clock_.ticks_per_second());
  stub::store(focus_.limit, ticks != 0 ? stub::load(focus_.spent) + ticks : 0);
  stub::store(focus_.waits, allowance.waits);
  if (!context_.sampling.examines_every_free)
    stub::store(focus_.examines_frees, ticks != 0 && allowance.examines_frees);
  if (ticks == 0 || !had_stopped) return;
  stub::store(focus_.last_active, stub::ticks());
  wake_contexts();
}

bool StubFocus::ask_about_owner(Address block) {
  std::uint64_t& slot = focus_.slot_of_owner(block.value());
  const bool is_new = stub::load(slot) != block.value();
  stub::store(slot, block.value());
  return is_new;
}

Seconds StubFocus::spent() const {
  return Seconds(static_cast<double>(stub::load(focus_.spent)) / clock_.ticks_per_second());
}

Seconds StubFocus::time_stopped() const {
  if (stub::has_time_left(focus_)) return {};
  const std::uint64_t last = stub::load(focus_.last_active);
  return Seconds(static_cast<double>(stub::ticks() - last + 1) / clock_.ticks_per_second());
}

}  // namespace heapspy
