#include "isa/result_flow.h"

#include <algorithm>
#include <deque>
#include <tuple>

namespace heapspy {
namespace {

struct ResultPath : ResultFlow::Point {
  bool is_supposed = false;    // That a function which was given the result has given it back.
  bool has_tested_it = false;  // The flags are from comparing the result with zero.

  bool holds(const std::optional<WordPlace>& place) const {
    return place && holders.contains(*place);
  }
  bool passes_it() const { return holds(WordPlace{Registers::arguments.front()}); }

  void run(const Effect& effect) {
    address = effect.next;
    if (effect.flow == Effect::Flow::call) {
      has_tested_it = false;
      std::erase_if(holders, [](const WordPlace& place) {
        return place.base != Registers::stack_pointer &&
               std::ranges::count(Registers::callee_saved, place.base) == 0;
      });
      return;
    }
    if (effect.sets_flags) has_tested_it = holds(effect.tested);
    const bool is_copied = holds(effect.source);
    std::erase_if(holders, [&](const WordPlace& place) {
      return effect.written[place.base] || place == effect.destination;
    });
    if (is_copied && effect.destination) holders.insert(*effect.destination);
  }

  // Empty if that does not follow from the result's not being null.
  std::optional<bool> takes(const Effect& branch) const {
    if (branch.condition == Effect::Condition::other ||
        !(branch.tested ? holds(branch.tested) : has_tested_it))
      return std::nullopt;
    return branch.condition == Effect::Condition::not_zero;
  }
};

std::vector<ResultPath> successors(ResultPath path, const Effect& effect) {
  using enum Effect::Flow;
  std::vector<ResultPath> next;
  if (effect.flow == call && path.passes_it())
    next.push_back({{effect.next, {{Registers::result}}}, true});
  path.run(effect);
  const auto is_taken = effect.flow == branch ? path.takes(effect) : effect.flow == jump;
  if (!is_taken) {
    path.is_on_every_path = false;
    next.push_back(path);
  }
  if (is_taken.value_or(true)) path.address = effect.target;
  next.push_back(std::move(path));
  return next;
}

}  // namespace

ResultFlow follow_result(Address return_address, const std::function<ByteView(Address)>& code_at) {
  using enum Effect::Flow;
  constexpr std::size_t most_steps = 400;
  const WordPlace result{Registers::result};
  ResultFlow flow;
  std::set<std::tuple<Address, std::set<WordPlace>, bool>> seen;
  std::deque<ResultPath> paths{{{return_address, {result}, true}}};
  for (; !paths.empty() && seen.size() < most_steps; paths.pop_front()) {
    ResultPath path = std::move(paths.front());
    if (path.holders.empty() || !seen.emplace(path.address, path.holders, path.is_supposed).second)
      continue;
    if (!path.is_supposed)
      flow.points.push_back({path.address, path.holders, path.is_on_every_path});
    const auto effect = decode_effect(code_at(path.address), path.address);
    if (!effect || effect->flow == computed_jump) {
      flow.may_be_returned |= !effect || path.passes_it();
    } else if (effect->flow == leave) {
      (path.is_supposed ? flow.may_be_returned : flow.is_returned) |= path.holds(result);
    } else if (effect->flow != trap) {
      std::ranges::move(successors(std::move(path), *effect), std::back_inserter(paths));
    }
  }
  flow.may_be_returned |= !paths.empty();
  return flow;
}

}  // namespace heapspy
