#pragma once

// The values of the options that name a function or a field of the target's.

#include <optional>
#include <string_view>
#include <vector>

#include "base/field_name.h"
#include "probe/allocators.h"

namespace heapspy {

// These three throw a UsageError. A function that is given to both of the first two resizes.
// "pool_alloc:2", "Pool::take:2" or "get_slot:=1k".
void add_allocating_function(std::string_view text, std::vector<AllocatorFunction>& functions);
void add_freeing_function(std::string_view text, std::vector<AllocatorFunction>& functions);
// "gobject", or "GET:PUT".
void add_counting_functions(std::string_view text, std::vector<AllocatorFunction>& functions);

// "TYPE.FIELD".
std::optional<FieldName> parse_field_name(std::string_view text);

}  // namespace heapspy
