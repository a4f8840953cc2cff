#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"

namespace heapspy {

// What the search for drops has found out about the blocks that one chain of calls makes. A block
// is *kept* if it is lost, or has far outlived the others. Stacks are innermost first.
struct DropEvidence {
  // How kept blocks were told from the rest. Recordings have these numbers.
  enum class Basis : std::uint8_t {
    age,   // No scan has looked at them.
    lost,  // A scan has found them lost.
    held,  // A scan has found that something points to them.
  };

  // The blocks that were seen at a place.
  struct Support {
    std::uint32_t kept = 0;
    std::uint32_t freed = 0;
    double share = 0;  // Of the kept blocks that could have been seen there.
  };

  struct Exit {
    // Recordings have these numbers.
    enum class Kind : std::uint8_t {
      branch,     // That kept blocks take.
      thrown,     // A call that they are thrown out of.
      overwrite,  // A store to the variable or field that points to them.
      last_use,   // A call that they are given to, after which nothing frees them.
    };

    Kind kind = Kind::branch;
    std::vector<CodeLocation> stack;
    // The instructions that come after a branch, this way and the other.
    std::vector<CodeLocation> path;
    std::vector<CodeLocation> other_path;
    bool passes_block_on = false;  // To a function that may have taken it over.
    Support support;
  };

  // A block that was freed while it pointed to a kept one.
  struct Owner {
    std::vector<CodeLocation> stack;      // As far as the frees agree.
    std::optional<std::uint32_t> offset;  // Empty for an array.
    std::uint64_t size = 0;               // Usable. 0 if it is not known.
    std::uint32_t guessed_frames = 0;     // The first so many were worked out from its vtable.
    Support support;
    // The word may be one that an earlier block has left there. Only a type can rule that out.
    bool may_be_leftover = false;
  };

  // A small number that kept blocks have in one place, and freed ones do not.
  struct Value {
    std::uint32_t offset = 0;
    std::uint32_t width = 0;  // It is the same if up to so many bytes are read.
    std::uint32_t value = 0;
    std::uint32_t blocks = 0;
    std::optional<std::uint32_t> freed_value;  // If they all have one.
    bool is_count = false;  // The code that frees them counts down at this offset first.
  };

  // The changes to the counts of some objects, in order.
  struct History {
    struct Change {
      std::vector<CodeLocation> stack;
      bool is_get = false;
      bool is_birth = false;

      bool operator==(const Change&) const = default;
    };
    static constexpr std::size_t longest = 128;

    std::vector<Change> changes;
    std::uint32_t kept = 0;
    std::uint32_t freed = 0;
  };

  static constexpr std::size_t most_histories = 64;

  std::vector<CodeLocation> calls;  // From the allocator's caller on.
  Basis basis = Basis::age;
  std::uint32_t kept = 0;
  std::uint32_t freed = 0;
  std::uint32_t branches = 0;  // That were watched.
  bool has_examined_frees = false;

  std::optional<Exit> exit;
  std::optional<Owner> owner;
  std::vector<Value> values;
  std::vector<History> histories;
  std::string count_field;  // As given to --refcount, if there are histories.

  // Whether the counts of enough kept objects were watched to name a line. With fewer, the search
  // tries again.
  bool has_enough_histories() const {
    constexpr std::uint64_t fewest_kept = 5;
    std::uint64_t objects = 0;
    for (const History& history : histories) objects += history.kept;
    return objects >= fewest_kept;
  }
};

}  // namespace heapspy
