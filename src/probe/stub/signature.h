#pragma once

#include <linux/mman.h>

#include <array>
#include <cstdint>

#include "base/address.h"

namespace heapspy {

using Arguments = std::array<std::uint64_t, 6>;

// What a hooked function's arguments mean. Positions count from 1, and 0 means none. A function
// with a size allocates, one with a pointer frees, and one with both resizes.
struct Signature {
  enum class Kind : std::uint8_t {
    heap,
    mapping,  // mmap, munmap or mremap.
    loader,   // Called when libraries come or go.
    exit,
    // The two by which a process restricts its own system calls.
    prctl,
    system_call,
    spawn,  // It starts a process.
    // For reference counts. `pointer` is the object, or 0 if that is the result.
    get,
    put,
    birth,
    death,
  };

  enum class Result : std::uint8_t {
    block,
    size_reached,  // It resizes without moving.
    indirect,      // A put's argument points to the pointer to the object.
    string,        // A copy, whose size is known only afterwards.
    gobject,       // The object has a class and a count in its first words.
  };
  // The fixed_size by which a call with a string or an object for its result is sampled.
  static constexpr std::uint32_t typical_size = 32;

  // What a call gives back. For a heap block the length is 0, and for nothing the address is.
  struct Release {
    std::uint64_t address = 0;
    std::uint64_t length = 0;
  };

  Kind kind = Kind::heap;
  std::uint8_t size = 0;
  std::uint8_t count = 0;    // Multiplies the size.
  std::uint8_t pointer = 0;  // The block that is given back.
  std::uint8_t output = 0;   // Where the block is stored, if the function returns 0 for success.
  bool nests = false;        // It may jump to another hooked function.
  Result result = Result::block;
  std::uint32_t fixed_size =
      0;  // For a function that allocates, and has no argument to say how much.

  constexpr bool counts_references() const { return kind >= Kind::get; }
  constexpr bool may_restrict() const { return kind == Kind::prctl || kind == Kind::system_call; }
  // Trap breakpoints have no use for it, and a watch can do without.
  constexpr bool is_only_for_stub() const { return may_restrict() || kind == Kind::spawn; }
  constexpr bool allocates() const { return size != 0 || fixed_size != 0; }
  // See Curfew. A pool's slots may be of any size.
  constexpr bool obeys_curfew() const { return kind == Kind::heap && size != 0 && fixed_size == 0; }
  constexpr bool resizes() const { return allocates() && pointer != 0; }

  // Of mappings, only the anonymous ones are the program's memory.
  constexpr bool is_of_interest(const Arguments& arguments) const {
    return kind != Kind::mapping || resizes() || (arguments[map_flags] & MAP_ANONYMOUS) != 0;
  }

  // An overflow counts as the largest size; such a call fails.
  constexpr std::uint64_t size_in(const Arguments& arguments) const {
    if (fixed_size != 0) return fixed_size;
    std::uint64_t bytes = arguments[size - 1];
    return count != 0 && __builtin_mul_overflow(bytes, arguments[count - 1], &bytes) ? ~0ULL
                                                                                     : bytes;
  }

  constexpr Release release_in(const Arguments& arguments) const {
    if (kind != Kind::mapping)
      return {pointer != 0 && kind == Kind::heap ? arguments[pointer - 1] : 0};
    // A fixed mapping replaces whatever was there.
    const bool releases = pointer != 0 || (arguments[map_flags] & MAP_FIXED) != 0;
    return releases && arguments[1] != 0 ? Release{arguments[0], arguments[1]} : Release{};
  }

  // The new block, or 0. `load` reads a word of the target's memory.
  template <typename Load>
  constexpr std::uint64_t block_from(const Arguments& arguments, std::uint64_t returned,
                                     const Load& load) const {
    if (kind == Kind::mapping) return returned != ~MachineWord{0} ? returned : 0;
    if (result == Result::size_reached)
      return returned >= size_in(arguments) ? arguments[pointer - 1] : 0;
    if (output == 0) return returned;
    return static_cast<std::uint32_t>(returned) == 0 ? load(arguments[output - 1]) : 0;
  }

  // The size of that block. Aligned words are loaded, so none reaches into the next page.
  template <typename Load>
  constexpr std::uint64_t size_of(const Arguments& arguments, std::uint64_t block,
                                  const Load& load) const {
    if (result != Result::string) return size_in(arguments);
    std::uint64_t end = block;
    while ((load(end - end % word_size) >> end % word_size * 8 & 0xff) != 0) ++end;
    return end + 1 - block;
  }

  // The size by which a block had its chance to be sampled.
  constexpr std::uint64_t chance_size(std::uint64_t block_size) const {
    return fixed_size != 0 ? fixed_size : block_size;
  }

  // Whether it is a failure to have given no block.
  constexpr bool expects_block(const Arguments& arguments) const {
    return kind == Kind::heap && size_in(arguments) != 0 && result == Result::block;
  }

  // A resize that gives no block has failed, unless it was a realloc to nothing.
  constexpr bool released_old_block(const Arguments& arguments, std::uint64_t block) const {
    return block != 0 || (kind == Kind::heap && size_in(arguments) == 0);
  }

 private:
  static constexpr std::size_t map_flags = 3;
};

namespace stub {

// When the slow path is called.
enum class Moment : std::uint8_t {
  before_call,
  before_private_call,
  before_call_that_throws,
  after_call,
  after_stand_in_failed,
};

}  // namespace stub
}  // namespace heapspy
