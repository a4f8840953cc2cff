#pragma once

#include <cstdint>
#include <optional>

namespace heapspy::python {

// Where CPython's objects have their fields, in bytes, on a 64-bit processor.

// These are the same from 3.10 to 3.15.
namespace field {
inline constexpr std::uint64_t first = 16;  // After the count and the type.
inline constexpr std::uint64_t list_items = 24;
inline constexpr std::uint64_t dict_used = 16;
inline constexpr std::uint64_t dict_keys = 32;
inline constexpr std::uint64_t dict_values = 40;
inline constexpr std::uint64_t ordered_dict_nodes = 64;  // A table of them, and then its length.
inline constexpr std::uint64_t set_used = 24;
inline constexpr std::uint64_t set_mask = 32;
inline constexpr std::uint64_t set_table = 40;
inline constexpr std::uint64_t deque_first_block = 24;
inline constexpr std::uint64_t deque_first_index = 40;
inline constexpr std::uint64_t module_dict = 16;
inline constexpr std::uint64_t function_code = 48;
inline constexpr std::uint64_t function_defaults = 56;
inline constexpr std::uint64_t function_keyword_defaults = 64;
inline constexpr std::uint64_t function_closure = 72;
inline constexpr std::uint64_t before_frame = 40;  // Up to here a generator or frame has objects.
inline constexpr std::uint64_t weak_callback = 24;
inline constexpr std::uint64_t text_state = 32;
inline constexpr std::uint64_t type_dict = 264;
}  // namespace field

// A collected object comes after two links, and those after two words that CPython manages for it.
inline constexpr std::uint64_t gc_links_bytes = 16;
inline constexpr std::uint64_t longest_header = 32;
inline constexpr std::uint64_t managed_dict_before = 24;
inline constexpr std::uint64_t managed_values_before = 32;

// An int has a word for its length and sign, and then digits of 30 bits. Empty unless these are the
// two words of a positive one with two digits. From 3.12 the length is shifted past three flags.
constexpr std::optional<std::uint64_t> two_digit_int(std::uint64_t length, std::uint64_t digits) {
  constexpr std::uint64_t digit = (1 << 30) - 1;
  if ((length != 2 && length != 2 << 3) || (digits & ~(digit << 32 | digit)) != 0) return {};
  return (digits >> 32) << 30 | (digits & digit);
}

// Where an instance has its attributes' values while it has no dict.
enum class Values : std::uint8_t {
  nowhere,      // It always has one.
  own_pointer,  // Behind a word beside the dict's.
  tagged_dict,  // Behind the dict's word, less one.
  after_object,
};

struct ObjectLayout {
  int minor_version;
  Values values;
  std::uint64_t managed_flags;   // Any of them gives a class's instances the managed words.
  std::uint16_t qualified_name;  // These two are in a class on the heap.
  std::uint16_t shared_keys;
  bool has_old_keys;           // A dict's table states its size, and always has hashes.
  std::uint8_t smallest_keys;  // The size of those tables that have a free list.
  std::uint8_t values_header;  // Before the first of a dict's separate values.
  std::uint8_t ascii_text;
  bool has_flags_in_count;  // In its top 16 bits.
  // Both 0 where a generator only points to a frame object.
  std::uint8_t generator_frame;
  std::uint8_t generator_state;
  std::int8_t executing;   // A generator that has not started, or has yielded, has a lower state.
  bool has_stack_pointer;  // A frame has, rather than a count of its slots.
};

// For a known version.
const ObjectLayout& object_layout(int minor);

}  // namespace heapspy::python
