#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <utility>
#include <vector>

#include "scan/block_index.h"

namespace heapspy {

// Judges the words that point to an unreached block of a running process, and may do so by chance:
// those in free memory, and those that point to its inside. A busy heap keeps making them, from old
// links of free lists and from stale pointers with text written over their low bytes. If each held
// its block, every pass over memory would hide a few more of the lost.
//
// A real pointer differs in that there always is one. Either it stays in memory that is in use, and
// most passes see it there, or it moves, and the same value keeps turning up anew.
class Sightings {
 public:
  using Cell = BlockIndex::Cell;

  enum class Aim : std::uint8_t {
    start,
    inside,
    last_word,  // glibc's links to the next chunk point there, and are always on the move.
  };
  struct Word {
    Address where;
    Address target;
    Cell cell;
    Aim aim;
  };

  void add(const Word& word) { current_.push_back(word); }

  bool was_in_first_pass(const Word& word) const {
    return first_.contains(std::pair(word.where, word.target));
  }

  // Returns the words that have turned out to hold a block. `latest` tells which memory is free.
  // `is_one_moment` says that the process has slept through both the pass and that walk, so that
  // one sighting is enough.
  std::vector<Word> end_pass(const BlockIndex& latest, bool is_one_moment);

 private:
  // In how many passes something has happened.
  struct Passes {
    int count = 0;
    int last = 0;

    int add(int pass) { return count += std::exchange(last, pass) != pass ? 1 : 0; }
  };

  int pass_ = 0;
  std::vector<Word> current_;
  // Places and targets, by the pass that saw them.
  absl::flat_hash_set<std::pair<Address, Address>> first_;
  absl::flat_hash_set<std::pair<Address, Address>> previous_;
  absl::flat_hash_map<Cell, Passes> seen_in_use_;
  absl::flat_hash_map<Address, Passes> written_anew_;  // By target.
};

}  // namespace heapspy
