#pragma once

// Where a leak's blocks are dropped. docs/report.schema.json explains each field.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace heapspy {

// Indices into a report's frames, innermost first.
struct FrameStack : std::vector<std::uint32_t> {};

struct Drop {
  enum class How : std::uint8_t { exit, owner_freed, reference };
  enum class Exit : std::uint8_t { branch, thrown, overwrite, last_use };

  How how = How::exit;
  std::optional<Exit> by;
  std::optional<std::string> function;
  std::optional<std::string> file;
  std::optional<int> line;
  std::optional<std::string> field;
  std::optional<std::uint64_t> offset;
  double share = 0;
  std::uint64_t blocks = 0;
  std::uint64_t healthy_blocks = 0;
  FrameStack stack;  // It starts at that line.
};

// A field in which a leak's blocks differ from the freed ones.
struct SharedValue {
  std::string field;
  std::uint64_t value = 0;
  std::uint64_t blocks = 0;
  std::optional<std::string> refcount;  // What to give --refcount, if it is a count.
};

// What was tried on a site.
struct DropAttempt {
  std::uint64_t kept_blocks = 0;
  std::uint64_t freed_blocks = 0;
  std::uint64_t branches = 0;
  bool owners = false;
  std::optional<std::uint64_t> counts;
  std::optional<std::string> no_exits;
  std::optional<std::string> no_counts;
  std::vector<SharedValue> shared;
};

}  // namespace heapspy
