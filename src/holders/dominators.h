#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace heapspy {

using Arc = std::pair<std::uint32_t, std::uint32_t>;

// For each of the nodes, the last one that every path to it from node 0 passes. All of them have
// to be reachable. `check_in` is called now and then, and may throw.
//
// Lengauer and Tarjan's method, without recursion: Boost's recurses, and overflows the stack on a
// long list.
std::vector<std::uint32_t> find_dominators(std::uint32_t count, std::vector<Arc> arcs,
                                           const std::function<void()>& check_in);

}  // namespace heapspy
