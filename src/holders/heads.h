#pragma once

#include <array>
#include <span>

#include "holders/graph.h"

namespace heapspy {

inline constexpr std::uint8_t most_links = 16;

// The pointers of one field, or one variable, into one collection.
struct EntryField {
  // From a guess up to a declared member of a structure that is only the head of such blocks.
  enum class Evidence : std::uint8_t { guessed, inferred, declared, dedicated };

  Node collection;
  BlockKind source;
  bool is_local;  // A function's variable, which most likely only uses the collection.
  Evidence evidence = Evidence::guessed;
  bool is_aimed = false;  // At a block's start, or where a link points. Not a cursor.
  bool covers = false;    // Some of the links lead from its targets to nearly all the rest.
  std::uint32_t pointers = 0;
  std::array<std::uint32_t, most_links> linked{};  // How many of its targets each link points to.
  Role role = Role::use;
};

// Picks the head of each collection, and whatever shares it.
void decide_roles(std::span<EntryField> fields);

}  // namespace heapspy
