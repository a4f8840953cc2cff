#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "runtime/lua/objects.h"

namespace heapspy::lua {

// A Lua function has no name of its own. It goes by the nearest variable or field that holds it,
// which, unlike the name at its call, is right after a tail call, and is there for a callback. A
// key that no function on the way spells may be data, and counts only with `shows_contents`.
//
// Searches outwards from `roots`, and returns names by the addresses of the wanted prototypes.
std::map<Address, std::string> find_function_names(const Objects& objects,
                                                   std::vector<Binding> roots,
                                                   const std::set<Address>& wanted,
                                                   bool shows_contents);

}  // namespace heapspy::lua
