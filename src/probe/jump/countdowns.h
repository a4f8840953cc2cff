#pragma once

#include <cstdint>

#include "probe/stub/layout.h"

namespace heapspy {

// heapspy's view of the stub's countdowns. A context's number is its lane's times Lane::contexts,
// plus its place in that lane.
class Countdowns {
 public:
  using Lane = stub::Lane;

  explicit Countdowns(stub::Shared& shared) : shared_(shared) {}

  int level(std::uint32_t context) const {
    return static_cast<int>(stub::load(countdown_of(context)) & stub::Countdown::level_mask);
  }
  // The context draws a fresh gap at its next allocation.
  void set_level(std::uint32_t context, int level) const {
    const int highest = surge_level();
    stub::store(countdown_of(context), highest != 0 && level > highest ? highest : level);
  }
  int surge_level() const { return stub::load(shared_.settings.surge_level); }
  void set_surge_level(int level) const {
    stub::store(shared_.settings.surge_level, static_cast<std::uint8_t>(level));
  }
  void leave_out_of_surge(std::uint32_t context) const {
    constexpr int doublings = 4;
    if (level(context) <= surge_level())
      stub::store(countdown_of(context), surge_level() + doublings);
  }
  void shorten_interval(std::uint32_t context, int halvings) const {
    constexpr int as_good_as_all = 3;
    if (const int now = level(context); now != 0)
      set_level(context, now > as_good_as_all + halvings ? now - halvings : 0);
  }

  // In this round.
  std::uint32_t samples(std::uint32_t context) const {
    return stub::load(samples_of(context)) & ~Lane::favoured;
  }
  bool is_favoured(std::uint32_t context) const {
    return (stub::load(samples_of(context)) & Lane::favoured) != 0;
  }
  void set_favoured(std::uint32_t context, bool is_favoured) const {
    stub::store(samples_of(context), samples(context) | (is_favoured ? Lane::favoured : 0));
  }
  void clear_samples(std::uint32_t context, bool is_favoured) const {
    stub::store(samples_of(context), is_favoured ? Lane::favoured : 0);
  }

  // That have come to a countdown, so far.
  std::uint64_t calls() const {
    std::uint64_t all = 0;
    for_each_lane(
        [&](const Lane& lane, std::uint32_t /*first*/) { all += stub::load(lane.calls); });
    return all;
  }

  // Calls visit(lane, its first context) for each lane in use.
  template <typename Visit>
  void for_each_lane(const Visit& visit) const {
    for (std::uint32_t index = 0; index < shared_.lanes.size(); ++index) {
      if (stub::load(shared_.lane_in_use.at(index)) != 0)
        visit(shared_.lanes.at(index), static_cast<std::uint32_t>(index * Lane::contexts));
    }
  }
  template <typename Visit>
  void for_each_context(const Visit& visit) const {
    for_each_lane([&](const Lane& /*lane*/, std::uint32_t first) {
      for (std::uint32_t context = first; context < first + Lane::contexts; ++context)
        visit(context);
    });
  }

 private:
  Lane& lane_of(std::uint32_t context) const {
    return shared_.lanes.at(context / Lane::contexts % shared_.lanes.size());
  }
  std::uint64_t& countdown_of(std::uint32_t context) const {
    return lane_of(context).countdowns.at(context % Lane::contexts);
  }
  std::uint16_t& samples_of(std::uint32_t context) const {
    return lane_of(context).samples.at(context % Lane::contexts);
  }

  stub::Shared& shared_;
};

}  // namespace heapspy
