#pragma once

#include <optional>
#include <string_view>

#include "types/type_store.h"

namespace heapspy {

// What the containers and smart pointers of libstdc++, libc++ and Rust mean. A rule names members,
// and their offsets come from the program's own debug information.

struct ContainerRule;

// By the template's qualified name. Null for any other type.
const ContainerRule* find_container_rule(std::string_view name, bool is_rust);

// Empty if the type lacks a member that the rule needs, as another release of the library may.
std::optional<Form> describe_container(const ContainerRule& rule, const Type& type,
                                       TypeStore& store);
// See Type::wrapped.
const Type* find_wrapped(const ContainerRule& rule, const Type& type);

}  // namespace heapspy
