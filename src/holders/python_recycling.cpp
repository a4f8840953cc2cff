#include "holders/python_recycling.h"

#include <algorithm>
#include <array>

namespace heapspy {

Recycling find_recycling(const PythonObjects& objects, const HeapGraph& graph, Node cell,
                         std::uint64_t requested_size) {
  struct Rule {
    std::string_view name;
    int oldest = python::oldest_minor;
    int newest = python::newest_minor;
    std::uint64_t most_items = 0;
  };
  static constexpr auto rules = std::to_array<Rule>({{.name = "tuple", .most_items = 20},
                                                     {"list"},
                                                     {"dict"},
                                                     {"float"},
                                                     {"slice"},
                                                     {"Context"},
                                                     {"frame", 10, 10, UINT32_MAX},
                                                     {"int", 14, python::newest_minor, 2},
                                                     {"complex", 15},
                                                     {"range", 14},
                                                     {"method", 14},
                                                     {"builtin_function_or_method", 14}});
  const python::ObjectLayout& layout = objects.layout();
  if (!objects[cell]) {
    const bool is_keys =
        graph.facts_of(graph[cell].kind).is_part && requested_size == layout.smallest_keys;
    return is_keys ? Recycling::dict_keys : Recycling::none;
  }
  const python::Class& type = objects.class_of(objects[cell]);
  const auto* const rule = std::ranges::find(rules, type.own_name, &Rule::name);
  const bool is_recycled =
      rule != rules.end() && !type.is_from_python && rule->oldest <= layout.minor_version &&
      layout.minor_version <= rule->newest &&
      requested_size <= type.header_bytes + type.size + rule->most_items * type.item_size;
  return is_recycled ? Recycling::object : Recycling::none;
}

}  // namespace heapspy
