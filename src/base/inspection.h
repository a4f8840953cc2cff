#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/holdings.h"

namespace heapspy {

// The answers to --type and --why. That to --holder is a Holder. docs/report.schema.json explains
// the fields.

struct InspectedType {
  std::string name;
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  bool inferred = false;
  std::uint64_t lost_blocks = 0;
  std::uint64_t lost_bytes = 0;
  std::vector<HolderPart> holders;  // Their figures are of this type's blocks alone.
  std::vector<HolderElement> largest;
};

// How it is known that a word is a pointer.
enum class PointerBasis : std::uint8_t { declared, inferred, guessed };
enum class BlockState : std::uint8_t { held, lost, indirectly_lost, uncollected, unchecked };

constexpr auto words_for(PointerBasis /*type*/) {
  return std::to_array<std::string_view>({"declared", "inferred", "guessed"});
}
constexpr auto words_for(BlockState /*type*/) {
  return std::to_array<std::string_view>(
      {"held", "lost", "indirectly-lost", "uncollected", "unchecked"});
}

// A block on the way from a variable to the one that was asked about.
struct BlockStep {
  std::string path;
  std::string address;
  std::string type;
  PointerBasis basis = PointerBasis::declared;  // Of the pointer to it.
  std::optional<std::string> key;
};

// All the pointers to a block that have one path.
struct BlockPointer {
  std::string path;
  PointerBasis basis = PointerBasis::declared;
  std::uint64_t count = 0;
  std::optional<std::string> address;  // Of a block that has one of them.
  bool lost = false;                   // That block is.
};

struct InspectedBlock {
  std::string address;
  std::string type;
  bool inferred = false;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;  // Of the address that was asked about.
  std::uint64_t retained_bytes = 0;
  BlockState state = BlockState::held;
  std::optional<std::string> holder;
  std::vector<BlockStep> steps;  // The last is the block itself.
  std::vector<BlockPointer> other_pointers;
  std::optional<HolderElement> element;  // The one at that address, if the block has many.
  std::vector<HolderElement> holds;
  std::optional<std::string> contents;
};

}  // namespace heapspy
