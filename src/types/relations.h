#pragma once

#include <vector>

#include "types/type.h"

namespace heapspy {

// What one type is to another. Each unit describes a type again, so they are compared by name.

inline bool is_same(const Type& one, const Type& other) {
  return &one == &other || (one.size == other.size && one.name == other.name);
}

// What a block of this type goes by: for a shared pointer's control block, its object.
inline const Type& unwrapped(const Type& type) {
  const Type* const named = *type.wrapped != nullptr ? *type.wrapped : &type;
  return *named;
}

// No allocator rounds a request up by more.
constexpr bool is_made_for(std::uint64_t size, std::uint64_t room) {
  return size <= room && room <= size + size / 4 + 32;
}

// The array that ends a C structure and takes the rest of a block of this size, or null. It is
// declared with no length, with one element, or with more than were allocated. A union that was
// allocated only in part counts too.
const Field* flexible_member(const Type& type, std::uint64_t room);

// Whether `outer` has `inner` at this offset, as a member or a base at any depth.
bool embeds(const Type& outer, const Type& inner, std::uint64_t offset);

// The one structure that all of its pointers lead to, through any number of stars. Or null.
const Type* sole_target_of(const Type& record);
// One of its members is a plain pointer to its like.
bool links_to_itself(const Type& record);
// It has little but such pointers, as what is embedded in a list's or a tree's elements has.
bool is_bare_link(const Type& record);

// The structures that a template's arguments mention, at any depth, the nearest first.
std::vector<const Type*> records_in_arguments(const Type& generic);

// What a value stands for, without pointers, keys and a library's wrappers: `Session` for
// `std::pair<const int, std::unique_ptr<Session>>`.
const Type& payload_of(const Type& type);
// The payload of a standard container's elements. For any other template, that of the argument
// which is most likely its values' type. Or null.
const Type* element_of(const Type& container);

}  // namespace heapspy
