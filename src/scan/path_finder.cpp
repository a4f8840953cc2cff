#include "scan/path_finder.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace heapspy {

PathFinder::Start PathFinder::start_of(Cell cell) {
  constexpr std::uint64_t steps_between_milestones = 1024;
  std::vector<std::pair<Cell, std::uint64_t>> passed;
  std::array<Cell, shown_at_each_end> latest{};
  Start start;
  std::uint64_t steps = 0;
  for (std::optional<Cell> next = cell; next; next = reachability_.holder_of(*next), ++steps) {
    if (const auto known = milestones_.find(*next); known != milestones_.end()) {
      start = known->second;
      break;
    }
    if (steps % steps_between_milestones == 0) passed.emplace_back(*next, steps);
    latest.at(steps % latest.size()) = *next;
  }
  // Only a path with all of its first cells known is kept as a milestone.
  if (start.length == 0) {
    for (std::uint64_t index = 0; index < std::min<std::uint64_t>(steps, latest.size()); ++index) {
      start.cells.at(index) = latest.at((steps - 1 - index) % latest.size());
    }
  }
  start.length += steps;
  for (const auto& [milestone, distance] : passed) {
    if (start.length - distance >= shown_at_each_end)
      milestones_[milestone] = {start.cells, start.length - distance};
  }
  return start;
}

HoldingPath::Step PathFinder::describe(Cell cell) {
  const AddressRange contents = index_.contents(cell);
  return {contents.size(), types_.of_block(cell, contents.start)};
}

HoldingPath PathFinder::typical_path(std::span<const Cell> cells) {
  struct Choice {
    Cell cell;
    Start start;
    Reachability::Origin origin;
  };
  std::vector<Choice> choices;
  for (const Cell cell : cells) {
    const Start start = start_of(cell);
    choices.push_back({cell, start, reachability_.origin_of(start.cells.front())});
  }
  const Choice chosen = std::ranges::max(choices, {}, [&](const Choice& choice) {
    return std::ranges::count_if(choices, [&](const Choice& other) {
      return other.origin.kind == choice.origin.kind &&
             describe(other.start.cells.front()).size == describe(choice.start.cells.front()).size;
    });
  });

  const std::uint64_t first_count = std::min<std::uint64_t>(chosen.start.length, shown_at_each_end);
  const std::uint64_t last_count =
      std::min<std::uint64_t>(chosen.start.length - first_count, shown_at_each_end);
  std::vector<HoldingPath::Step> steps;
  for (Cell cell = chosen.cell; steps.size() < last_count;
       cell = reachability_.holder_of(cell).value_or(cell)) {
    steps.push_back(describe(cell));
  }
  // The blocks in the middle are not looked at, and count as the chain that leads to the end.
  if (!steps.empty()) steps.back().chain += chosen.start.length - first_count - last_count;
  for (std::uint64_t index = first_count; index > 0; --index)
    steps.push_back(describe(chosen.start.cells.at(index - 1)));

  HoldingPath path{chosen.origin.kind, chosen.origin.thread, chosen.origin.address, {}};
  for (; !steps.empty(); steps.pop_back()) {
    const HoldingPath::Step& step = steps.back();
    if (!path.steps.empty() && path.steps.back().size == step.size &&
        path.steps.back().type == step.type) {
      path.steps.back().chain += step.chain;
    } else {
      path.steps.push_back(step);
    }
  }
  return path;
}

}  // namespace heapspy
