#include "probe/jump/curfew_marks.h"

#include <algorithm>
#include <vector>

namespace heapspy {
namespace {

// A free list keeps a few blocks of any busy line.
constexpr std::uint32_t telling_survivors = 4;

}  // namespace

void CurfewMarks::note_sample(const SampleOrigin& origin) {
  const auto found = survivors_.find(origin.stack);
  if (found == survivors_.end() || found->second.count < telling_survivors) return;
  exempt_contexts_.insert(origin.context);
  exempt_places_[origin.place] = std::max(exempt_places_[origin.place], found->second.until);
}

void CurfewMarks::note_survivor(const SampleOrigin& origin, Seconds now) {
  // The rarest leak that a watch can show has a block every few seconds.
  constexpr Seconds grace{15};
  Survivors& survivors = survivors_[origin.stack];
  survivors = {survivors.count + 1, now + grace};
  const bool is_numbered = origin.context != SampleOrigin::no_context;
  const bool is_quiet = !origin.is_busy && !(is_numbered && is_busy(origin.context));
  if (is_quiet || survivors.count >= telling_survivors) exempt_places_[origin.place] = now + grace;
  if (is_numbered && survivors.count >= telling_survivors) exempt_contexts_.insert(origin.context);
}

void CurfewMarks::renew(Seconds now) {
  // All threads share the table, and quiet code that collides with a mark is counted as seldom.
  constexpr std::size_t most_marked = 512;
  absl::erase_if(survivors_, [now](const auto& entry) { return entry.second.until < now; });
  absl::erase_if(exempt_places_, [now](const auto& entry) { return entry.second < now; });
  std::vector<std::pair<int, std::uint32_t>> busy;  // With their levels.
  countdowns_.for_each_context([&](std::uint32_t context) {
    if (is_busy(context)) busy.emplace_back(countdowns_.level(context), context);
  });
  decltype(curfew_.contexts) contexts{};
  std::ranges::sort(busy, std::greater());
  busy.resize(std::min(busy.size(), most_marked));
  for (const auto& [level, context] : busy)
    contexts.at(context % contexts.size()) = stub::Curfew::marked;
  for (const std::uint32_t context : exempt_contexts_) contexts.at(context % contexts.size()) = 0;
  decltype(curfew_.places) places{};
  for (std::uint32_t place = 0; place < places.size(); ++place) {
    if (stub::load(curfew_.busy_places.at(place)) != 0 && !exempt_places_.contains(place))
      places.at(place) = stub::Curfew::marked;
  }
  // A store would take the line out of the target's cache, even if it changed nothing.
  const auto update = [](auto& shared, const auto& wanted) {
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      if (stub::load(shared.at(index)) != wanted.at(index))
        stub::store(shared.at(index), wanted.at(index));
    }
  };
  update(curfew_.contexts, contexts);
  update(curfew_.places, places);
}

void CurfewMarks::forget_contexts() {
  exempt_contexts_.clear();
  for (std::uint8_t& mark : curfew_.contexts) stub::store(mark, 0);
  for (std::uint8_t& mark : curfew_.busy_places) stub::store(mark, 0);
}

}  // namespace heapspy
