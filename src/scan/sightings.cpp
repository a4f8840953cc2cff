#include "scan/sightings.h"

#include <algorithm>

namespace heapspy {

std::vector<Sightings::Word> Sightings::end_pass(const BlockIndex& latest, bool is_one_moment) {
  ++pass_;
  std::vector<Word> holding;
  for (const Word& word : current_) {
    const auto& [where, target, cell, aim] = word;
    const auto place = latest.find(where);
    const bool is_in_use = !place || latest.state(place->cell) != CellState::free;
    const bool is_new = pass_ > 1 && !previous_.contains(std::pair(where, target));
    const bool moves = is_new && aim != Aim::last_word && written_anew_[target].add(pass_) >= 2;
    const bool stays = is_in_use && (is_one_moment || aim == Aim::start ||
                                     seen_in_use_[cell].add(pass_) > std::max(1, pass_ / 2));
    if (moves || stays) holding.push_back(word);
  }
  previous_.clear();
  for (const Word& word : current_) previous_.emplace(word.where, word.target);
  if (pass_ == 1) first_ = previous_;
  current_.clear();
  return holding;
}

}  // namespace heapspy
